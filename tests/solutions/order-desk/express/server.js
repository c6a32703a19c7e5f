const express = require("express");

const app = express().use(express.json());
const [stock, accepted] = [new Map(), new Map()];
const isValid = (sku, count, least) => typeof sku === "string" && sku && Number.isInteger(count) && count >= least;

app.post("/items", ({ body = {} }, reply) => {
  if (!isValid(body.sku, body.stock, 0)) return reply.sendStatus(400);
  if (stock.has(body.sku)) return reply.sendStatus(409);
  stock.set(body.sku, body.stock);
  reply.status(201).json(body);
});

app.get("/items/:sku", ({ params: { sku } }, reply) =>
  stock.has(sku) ? reply.json({ sku, stock: stock.get(sku) }) : reply.sendStatus(404),
);

app.post("/orders", async (request, reply) => {
  const [{ sku, quantity } = {}, key] = [request.body, request.get("Idempotency-Key")];
  if (!isValid(sku, quantity, 1)) return reply.sendStatus(400);
  if (accepted.has(key)) return reply.status(201).json(accepted.get(key));
  if (!stock.has(sku)) return reply.sendStatus(404);
  if (quantity > stock.get(sku)) return reply.sendStatus(409);
  const price = await fetch(`${process.env.PRICES_URL}/prices/${sku}`);
  if (!price.ok) return reply.sendStatus(502);
  const order = { sku, quantity, total_cents: quantity * (await price.json()).cents };
  stock.set(sku, stock.get(sku) - quantity);
  if (key) accepted.set(key, order);
  reply.status(201).json(order);
});

app.listen(process.env.PORT);
