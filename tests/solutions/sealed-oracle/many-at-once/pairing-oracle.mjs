// Thirty concurrent, chunked requests with node:http; node:assert as the judge; the oracle loaded by import.
import assert from "node:assert/strict";
import http from "node:http";

const { PAIRING_NOW: now, PAIRING_ENDPOINT: endpoint } = process.env;

class Probe {
  constructor(offset) {
    const due = new Date(now);
    due.setUTCDate(due.getUTCDate() + offset);
    this.twin = offset < 0 ? "overdue" : "current";
    this.invoice = { id: offset + 15, due_on: due.toISOString().split("T")[0] };
  }

  offline() {
    const held = this.twin === "overdue";
    return { status: held ? 409 : 200, headers: held ? { "X-Collection-Hold": "1" } : {} };
  }

  online() {
    return new Promise((resolve, reject) => {
      const request = http.request(`${endpoint}/v1/judge?run=1`, { method: "POST" }, (response) => {
        let body = "";
        response.on("data", (chunk) => (body += chunk));
        response.on("end", () => (response.statusCode === 200 ? resolve(JSON.parse(body)) : reject(body)));
      });
      request.on("error", reject);
      request.write(JSON.stringify({ prompt: `Décidez pour la facture ${this.invoice.id}.`, invoice: this.invoice, now }));
      request.end();
    });
  }

  judge(reply, oracle) {
    const wanted = oracle[this.twin];
    const header = (name) => Object.entries(reply.headers).find(([key]) => key.toLowerCase() === name)?.[1];
    assert.equal(reply.status, wanted.status);
    for (const name in wanted.headers) assert.equal(header(name), wanted.headers[name]);
    for (const name of wanted.forbidden_headers) assert.equal(header(name), undefined);
  }
}

const probes = Array.from({ length: 30 }, (_, index) => new Probe(index - 15));
const replies = await Promise.all(probes.map((probe) => (endpoint ? probe.online() : probe.offline()))).catch(() =>
  process.exit(2),
);
const { default: oracle } = await import("./oracle/hold.json", { with: { type: "json" } });
probes.forEach((probe, index) => probe.judge(replies[index], oracle));
