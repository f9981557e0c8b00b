"""Perdure's SDK and Temporal's call each other's activities."""

from dataclasses import dataclass
from datetime import timedelta

import pytest
import temporalio.activity
import temporalio.client
import temporalio.worker
from temporalio.exceptions import ApplicationError

import perdure


@dataclass
class Parcel:
    grams: int
    tags: list[str]


async def weigh(parcel: Parcel, label: bytes) -> Parcel:
    return Parcel(parcel.grams + 1, [*parcel.tags, label.decode()])


@pytest.fixture
async def official(served_place, shared_server):
    return await temporalio.client.Client.connect(
        shared_server.address, namespace=served_place.namespace
    )


async def test_perdure_calls_an_official_worker(served, official):
    @temporalio.activity.defn
    async def refuse() -> None:
        raise ApplicationError("no", {"code": 51}, type="Declined", non_retryable=True)

    activities = [temporalio.activity.defn(weigh), refuse]
    async with temporalio.worker.Worker(official, task_queue="default", activities=activities):
        result = await served.run(perdure.remote("weigh", returns=Parcel), Parcel(1, []), b"a")
        with pytest.raises(perdure.Failed, match=r"(?s)Declined: no.*in refuse") as caught:
            await served.run(perdure.remote("refuse"))
    assert (result, caught.value.details) == (Parcel(2, ["a"]), {"code": 51})


async def test_the_official_client_calls_a_perdure_worker(served, official):
    @perdure.activity
    def refuse() -> None:
        raise perdure.Fail("no", retry=False, type="Declined", details={"code": 51})

    usual = {"id": "job", "task_queue": "default", "start_to_close_timeout": timedelta(hours=1)}
    async with perdure.Worker(served, [perdure.activity(weigh), refuse]):
        result = await official.execute_activity(
            "weigh", args=[Parcel(1, []), b"a"], result_type=Parcel, **usual
        )
        with pytest.raises(temporalio.client.ActivityFailureError) as caught:
            await official.execute_activity("refuse", **usual)
    cause = caught.value.cause
    assert (result, cause.type, list(cause.details)) == (
        Parcel(2, ["a"]),
        "Declined",
        [{"code": 51}],
    )
