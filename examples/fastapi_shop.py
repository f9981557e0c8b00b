"""Each web process also runs a worker, and they share one database.

python warehouse.py &
uvicorn fastapi_shop:app --workers 4
curl -X PUT localhost:8000/orders/7 --json '{"item": "kettle"}'
curl localhost:8000/orders/7
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

import httpx
from fastapi import Depends, FastAPI, HTTPException, Request
from pydantic import BaseModel

import perdure

WAREHOUSE_URL = os.environ.get("WAREHOUSE_URL", "http://127.0.0.1:8001")


class Order(BaseModel):
    item: str


class Warehouse:
    def __init__(self, http: httpx.AsyncClient) -> None:
        self.http = http

    @perdure.activity(start_to_close=30)
    async def ship(self, order: Order) -> str:
        headers = {"Idempotency-Key": perdure.context().info.idempotency_key}
        response = await self.http.post("/parcels", json=order.model_dump(), headers=headers)
        return response.raise_for_status().text


@perdure.workflow
async def fulfil(order: Order) -> str:
    return await perdure.run(Warehouse.ship, order)


@asynccontextmanager
async def jobs() -> AsyncIterator[list[object]]:
    """`perdure worker fastapi_shop:jobs` runs these away from the web processes."""
    async with httpx.AsyncClient(base_url=WAREHOUSE_URL) as http:
        yield [Warehouse(http), fulfil]


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, object]]:
    # In this order, so that the worker drains before its HTTP client closes.
    async with jobs() as functions, perdure.connect() as client, perdure.Worker(client, functions):
        yield {"perdure": client}


async def perdure_client(request: Request) -> perdure.Client:
    client: perdure.Client = request.state.perdure
    return client


Client = Annotated[perdure.Client, Depends(perdure_client)]
app = FastAPI(lifespan=lifespan)


@app.put("/orders/{number}", status_code=202)
async def place(number: int, order: Order, client: Client) -> None:
    # A repeat of the request finds the same run, whichever process it reaches.
    await client.start(fulfil.options(id=f"order-{number}", if_exists="reuse"), order)


@app.get("/orders/{number}")
async def show(number: int, client: Client) -> dict[str, str | None]:
    handle = client.handle(f"order-{number}", returns=str)
    try:
        status = (await handle.describe()).status
    except perdure.NotFound:
        raise HTTPException(404) from None
    return {"status": status, "parcel": await handle if status == "Completed" else None}
