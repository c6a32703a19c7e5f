// How the grader loads a function, calls it, and turns its value into JSON. A self-check does the same.
// In the sandbox this is a program, which answers one row a line on the channel.
"use strict";
const { readSync, writeSync } = require("node:fs");
const { resolve } = require("node:path");
const { pathToFileURL } = require("node:url");
const { parse, stringify } = JSON;
const [file, name, mode, requests, replies] = require.main === module ? process.argv.splice(2) : [];

const MOST_ITEMS = 1_000_000; // Taken from an iterator, which may never end.
// JSON.stringify cannot write a number's digits as given, so they pass through it as a string with this mark.
const DIGITS = `digits-${Math.random().toString(36).slice(2)}:`;
const MARKED = new RegExp(`"${DIGITS}([^"]*)"`, "g");

class NotJson extends Error {}

function send(row, what, text) {
  const data = Buffer.from(`\n${row} ${what} ${text}\n`);
  for (let sent = 0; sent < data.length; ) sent += writeSync(Number(replies), data, sent);
}

// Blocking, so that waiting for a row does not keep the event loop alive.
const buffer = Buffer.alloc(1 << 16);
let unread = [""]; // Whole lines, and then the start of the next.
function receive() {
  while (unread.length === 1) {
    const size = readSync(Number(requests), buffer);
    if (size === 0) return null;
    const [first, ...others] = buffer.toString("latin1", 0, size).split("\n");
    unread = [unread[0] + first, ...others];
  }
  const line = unread.shift();
  if (!/(?<!\d)\d{309}/.test(line)) return parse(line);
  // A whole number that no double can hold arrives as a BigInt, and not as Infinity.
  const mark = (token) => (token[0] === '"' || Number.isFinite(Number(token)) ? token : `"${DIGITS}${token}"`);
  const marked = line.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|-?\d{309,}/g, mark);
  return parse(marked, (_, item) => (item?.startsWith?.(DIGITS) ? BigInt(item.slice(DIGITS.length)) : item));
}

function describe(error) {
  try {
    return String(error).slice(0, 2000);
  } catch {
    return "a value that has no text";
  }
}

const drained = new WeakMap();
function drain(iterator) {
  if (!drained.has(iterator)) {
    drained.set(iterator, null);
    const items = [];
    for (const item of iterator) if (items.push(item) > MOST_ITEMS) break;
    if (items.length <= MOST_ITEMS) drained.set(iterator, items);
  }
  if (!drained.get(iterator)) throw new NotJson("an iterator threw, or has more than 1,000,000 items");
  return drained.get(iterator);
}

// A value in its one obvious JSON form.
function plain(_, item) {
  if (typeof item === "bigint") return DIGITS + item;
  if (typeof item === "number") {
    if (!Number.isFinite(item)) throw new NotJson(`${item} is not JSON`);
    // In full, a large double would read as a whole number whose last digits are exact.
    return Math.abs(item) > Number.MAX_SAFE_INTEGER ? DIGITS + item.toExponential() : item;
  }
  if (item === null || typeof item !== "object" || Array.isArray(item)) return item;
  if (ArrayBuffer.isView(item) && item[Symbol.iterator]) return [...item];
  if (typeof item.next === "function" && item[Symbol.iterator]) return drain(item);
  const type = Object.prototype.toString.call(item).slice(8, -1);
  if (/^((Weak)?(Map|Set)|Promise|RegExp|Error|ArrayBuffer|AsyncGenerator)$/.test(type)) {
    throw new NotJson(`a value of type ${type} is not JSON`);
  }
  return item;
}

function asJson(value) {
  const text = stringify(value, plain);
  if (text === undefined) throw new NotJson(`a value of type ${typeof value} is not JSON`);
  return text.replace(MARKED, "$1");
}

function encode(value) {
  try {
    return ["value", asJson(value)];
  } catch (error) {
    const isRecord = Object.prototype.toString.call(value) === "[object Object]" && !value.next;
    if (!isRecord) return ["unsendable", stringify(describe(error))];
    // One odd field must not spoil the others, since a packet may ignore it.
    const fields = Object.entries(value).map(([key, field]) => {
      try {
        return `${stringify(key)}:${asJson(field)}`;
      } catch (fault) {
        return `${stringify(key)}:${stringify(`[${describe(fault)}]`)}`;
      }
    });
    return ["value", `{${fields}}`];
  }
}

// JSON leaves out a class's getters, though a caller reads them as fields.
function withGetters(value) {
  if (Object.prototype.toString.call(value) !== "[object Object]") return value;
  const read = {};
  let owner = Object.getPrototypeOf(value);
  for (; owner && owner !== Object.prototype; owner = Object.getPrototypeOf(owner)) {
    for (const [key, { get }] of Object.entries(Object.getOwnPropertyDescriptors(owner))) {
      try {
        if (get) read[key] = value[key];
      } catch {}
    }
  }
  return Object.keys(read).length && !value.toJSON ? { ...read, ...value } : value;
}

async function load(file, name) {
  const loaded = await import(pathToFileURL(resolve(file)).href);
  const owner = [loaded.default, loaded].find((each) => typeof each?.[name] === "function");
  if (owner) return owner[name].bind(owner);
  // The second is the default export of a module that was compiled to CommonJS.
  const only = [loaded.default, loaded.default?.default].find((each) => typeof each === "function");
  if (only) return only;
  throw new TypeError(`${file} exports no function named ${name}`);
}

async function answer(candidate, request) {
  try {
    let value = await candidate(...request.args);
    if (typeof value?.next === "function" && value[Symbol.asyncIterator]) {
      const items = [];
      for await (const item of value) if (items.push(item) > MOST_ITEMS) break;
      value = items.values();
    }
    if (typeof value?.next === "function" && value[Symbol.iterator]) value = drain(value);
    return encode(request.getters ? withGetters(value) : value);
  } catch (error) {
    if (mode === "trace") console.error(error?.stack?.replace(/\n.*(node:|serve_rows).*/g, "") ?? error);
    return [error instanceof NotJson ? "unsendable" : "threw", stringify(describe(error))];
  }
}

async function serve() {
  const coverage = mode === "trace" ? require("./lines_run.cjs") : null;
  let candidate;
  try {
    candidate = await load(file, name);
  } catch (error) {
    return send("load", "threw", stringify(describe(error)));
  }
  send("load", "value", null);
  // The event loop is empty only when nothing is left that could settle the row's promise.
  let giveUp;
  process.on("beforeExit", () => giveUp?.(["unsettled", "null"]));
  for (;;) {
    // Let work that the last row left pending begin, where it can be watched.
    await new Promise(setImmediate);
    const request = receive();
    if (request === null) return;
    coverage?.start(request.row);
    const [what, text] = await new Promise((settle) => answer(candidate, request).then((giveUp = settle)));
    if (coverage) send(request.row, "lines", stringify(coverage.stop()));
    send(request.row, ...(text.length <= request.most ? [what, text] : ["long", null]));
  }
}

module.exports = { answer, load };

if (require.main === module) {
  // A stray rejection belongs to no row, and must not fail whichever row comes next.
  process.on("unhandledRejection", () => {});
  process.on("uncaughtException", () => {});
  serve();
}
