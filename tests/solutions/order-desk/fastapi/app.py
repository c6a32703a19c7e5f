import os
from typing import Annotated

import requests
from fastapi import FastAPI, Header, HTTPException
from pydantic import BaseModel, Field

app = FastAPI()
stock, accepted = {}, {}


class Item(BaseModel, strict=True):
    sku: str = Field(min_length=1)
    stock: int = Field(ge=0)


class Order(BaseModel, strict=True):
    sku: str = Field(min_length=1)
    quantity: int = Field(ge=1)


@app.post("/items", status_code=201)
def add(item: Item):
    if item.sku in stock:
        raise HTTPException(409)
    stock[item.sku] = item.stock
    return item


@app.get("/items/{sku}")
def show(sku: str):
    if sku not in stock:
        raise HTTPException(404)
    return {"sku": sku, "stock": stock[sku]}


@app.post("/orders", status_code=201)
def take(order: Order, idempotency_key: Annotated[str | None, Header()] = None):
    if idempotency_key in accepted:
        return accepted[idempotency_key]
    if order.quantity > show(order.sku)["stock"]:
        raise HTTPException(409)
    price = requests.get(f"{os.environ['PRICES_URL']}/prices/{order.sku}", timeout=5)
    if not price.ok:
        raise HTTPException(502)
    stock[order.sku] -= order.quantity
    reply = order.model_dump() | {"total_cents": order.quantity * price.json()["cents"]}
    if idempotency_key:
        accepted[idempotency_key] = reply
    return reply
