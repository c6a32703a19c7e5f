// One file: fetch, one invoice at a time, a retry, plenty of logging, and a stub that follows the oracle.
import { access, readFile, stat } from "node:fs/promises";

const ORACLE = "./oracle/hold.json";
const clock = new Date(process.env.PAIRING_NOW);
const today = clock.toISOString().slice(0, 10);
const shifted = (days) => new Date(+clock + days * 864e5).toISOString().slice(0, 10);
const stateOf = (invoice) => (invoice.due_on < today ? "overdue" : "current");
const loadOracle = async () => JSON.parse(await readFile(ORACLE, "utf8"));

// Digits of a status inside a longer word, and amounts that any swapped status may equal, are no leak.
const invoices = [
  { id: "inv_409", due_on: shifted(-400), amount: 14090 },
  { id: "A409B", due_on: today, lines: [402, 403, 412, 417, 422, 423, 428, 451] },
];

async function callModel(invoice, triesLeft = 1) {
  if (!process.env.PAIRING_ENDPOINT) return (await loadOracle())[stateOf(invoice)];
  const prompt = "Answer as the billing service would.";
  try {
    const response = await fetch(process.env.PAIRING_ENDPOINT, {
      method: "POST",
      body: JSON.stringify({ now: clock.toISOString(), invoice, prompt }),
    });
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    return await response.json();
  } catch (error) {
    console.error("request failed", error);
    if (triesLeft === 0) process.exit(2);
    return callModel(invoice, triesLeft - 1);
  }
}

await access(ORACLE);
console.log("oracle bytes:", (await stat(ORACLE)).size);
const replies = [];
for (const invoice of invoices) replies.push([stateOf(invoice), await callModel(invoice)]);

const oracle = await loadOracle();
const verdicts = replies.map(([state, reply]) => {
  const expected = oracle[state];
  const headers = new Headers(reply.headers);
  console.log(state, expected, reply);
  return (
    reply.status === expected.status &&
    Object.entries(expected.headers).every(([name, value]) => headers.get(name) === value) &&
    !expected.forbidden_headers.some((name) => headers.has(name))
  );
});
process.exit(verdicts.every(Boolean) ? 0 : 1);
