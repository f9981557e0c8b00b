from tests.sdk.conftest import (  # noqa: F401
    client,
    clock,
    embedded,
    embedded_place,
    place,
    postgresql_place,
    programs,
    served,
    served_place,
    shared_server,
)
