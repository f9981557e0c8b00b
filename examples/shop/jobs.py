from collections.abc import Iterator
from contextlib import contextmanager

import httpx
from django.conf import settings

import perdure
from shop.models import Order


class Warehouse:
    def __init__(self, http: httpx.Client) -> None:
        self.http = http

    @perdure.activity(start_to_close=30)
    def ship(self, number: int) -> None:
        """A plain `def` runs in a thread, where the ORM works as it does in a view."""
        order = Order.objects.get(pk=number)
        headers = {"Idempotency-Key": perdure.context().info.idempotency_key}
        response = self.http.post("/parcels", json={"item": order.item}, headers=headers)
        order.parcel = response.raise_for_status().text
        order.save(update_fields=["parcel"])


@contextmanager
def setup() -> Iterator[list[object]]:
    with httpx.Client(base_url=settings.WAREHOUSE_URL) as http:
        yield [Warehouse(http)]
