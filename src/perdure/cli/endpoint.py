"""`perdure endpoint`."""

from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from cyclopts import App, Parameter
from temporalio.api.common.v1 import Payloads
from temporalio.api.nexus.v1 import Endpoint, EndpointSpec
from temporalio.api.operatorservice import v1 as operator

from perdure.cli.support import output, session
from perdure.cli.support.options import HERE, Common, Place, Yes
from perdure.core.errors import InvalidArgument, NotFound
from perdure.sdk.converter import values

app = App(name="endpoint")

Name = Annotated[str, Parameter(help="The name by which callers know it.")]


@Parameter(name="*")
@dataclass(frozen=True)
class Target:
    to_namespace: Annotated[str | None, Parameter(help="The handlers' namespace.")] = None
    to_queue: Annotated[str | None, Parameter(help="The task queue that the handlers poll.")] = None
    to_url: Annotated[str | None, Parameter(help="An outside service, in place of a queue.")] = None
    description: Annotated[str | None, Parameter(help="What it is for.")] = None

    def apply_to(self, spec: EndpointSpec) -> None:
        if self.to_url is not None and (self.to_namespace or self.to_queue):
            raise InvalidArgument("give either --to-url, or --to-queue and --to-namespace")
        if self.to_url is not None:
            spec.target.external.url = self.to_url
        elif self.to_namespace is not None or self.to_queue is not None:
            worker = spec.target.worker
            worker.namespace = self.to_namespace or worker.namespace or "default"
            worker.task_queue = self.to_queue or worker.task_queue
        if self.description is not None:
            spec.description.metadata["encoding"] = b"json/plain"
            spec.description.data = msgspec.json.encode(self.description)


_UNCHANGED = Target()


@app.command(name="list")
def list_(*, place: Place = HERE) -> None:
    """List them, with where each leads."""
    request, found = operator.ListNexusEndpointsRequest(), list[Any]()
    while True:
        page = _call(place, request, "read")
        found += map(_row, page.endpoints)
        if not page.next_page_token:
            break
        request.next_page_token = page.next_page_token
    found.sort(key=lambda row: row["name"])
    columns = ("name", "namespace", "queue", "url", "description", "id")
    output.rows(found, columns, place.json, "There are no endpoints.")


@app.command
def create(name: Name, /, *, target: Target = _UNCHANGED, place: Place = HERE) -> None:
    """Create one. Workflows of every namespace can then call it."""
    if not (target.to_queue or target.to_url):
        raise InvalidArgument("give --to-queue or --to-url")
    target.apply_to(spec := EndpointSpec(name=name))
    made = _call(place, operator.CreateNexusEndpointRequest(spec=spec), "create").endpoint
    output.done(place.json, f"Created the endpoint {name}.", _row(made))


@app.command
def edit(name: Name, /, *, target: Target = _UNCHANGED, place: Place = HERE) -> None:
    """Point it elsewhere. Calls that are waiting follow it."""
    if target == _UNCHANGED:
        raise InvalidArgument("give --to-queue, --to-namespace, --to-url or --description")
    old = _named(place, name)
    request = operator.UpdateNexusEndpointRequest(id=old.id, version=old.version, spec=old.spec)
    target.apply_to(request.spec)
    output.done(place.json, f"Changed the endpoint {name}.", _row(_call(place, request).endpoint))


@app.command
def delete(name: Name, /, *, yes: Yes = False, place: Place = HERE) -> None:
    """Delete one. Calls that have not reached their handler then fail."""
    old = _named(place, name)
    if not yes:
        output.confirm(f"Delete the endpoint {name}?")
    _call(place, operator.DeleteNexusEndpointRequest(id=old.id, version=old.version))
    output.done(place.json, f"Deleted the endpoint {name}.", _row(old))


def _call(place: Place, request: Any, use: session.Use = "change") -> Any:
    with session.connect(Common(db=place.db), use) as client:
        return session.call(client, request)


def _named(place: Place, name: str) -> Endpoint:
    found: list[Endpoint] = _call(
        place, operator.ListNexusEndpointsRequest(name=name or "-")
    ).endpoints
    if not found:
        raise NotFound(f"there is no endpoint {name!r}; see `perdure endpoint list`")
    return found[0]


def _row(endpoint: Endpoint) -> dict[str, Any]:
    spec = endpoint.spec
    return {
        "name": spec.name,
        "id": endpoint.id,
        "namespace": spec.target.worker.namespace or None,
        "queue": spec.target.worker.task_queue or None,
        "url": spec.target.external.url or None,
        "description": values.peek(Payloads(payloads=[spec.description]), "none")
        if spec.description.data
        else "",
    }
