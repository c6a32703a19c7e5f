// Inside the sandbox: load the candidate's function, and answer one row a line on the channel.
"use strict";
const { readSync, writeSync } = require("node:fs");
const { resolve } = require("node:path");
const { pathToFileURL } = require("node:url");
const { parse, stringify } = JSON;
const [file, name, requests, replies] = process.argv.splice(2);

function send(reply) {
  const data = Buffer.from(`\n${stringify(reply)}\n`);
  for (let sent = 0; sent < data.length; ) sent += writeSync(Number(replies), data, sent);
}

// Blocking, so that a promise that nothing can settle empties the event loop and ends the process at once.
const buffer = Buffer.alloc(1 << 16);
function receive() {
  let line = "";
  while (!line.endsWith("\n")) {
    const size = readSync(Number(requests), buffer);
    if (size === 0) return null;
    line += buffer.toString("latin1", 0, size);
  }
  return parse(line);
}

function describe(error) {
  try {
    return String(error).slice(0, 2000);
  } catch {
    return "a value that has no text";
  }
}

function asJson(value) {
  const text = stringify(value, (_, item) => {
    if (typeof item === "number" && !Number.isFinite(item)) throw new TypeError(`${item} is not JSON`);
    return item;
  });
  if (text === undefined) throw new TypeError(`${typeof value} is not JSON`);
  return parse(text);
}

function encode(value) {
  try {
    return { value: asJson(value) };
  } catch (error) {
    if (value === null || typeof value !== "object" || Array.isArray(value)) return { unsendable: describe(error) };
    // One odd field must not spoil the others, since a packet may ignore it.
    const fields = Object.entries(value).map(([key, field]) => {
      try {
        return [key, asJson(field)];
      } catch (fault) {
        return [key, `[${describe(fault)}]`];
      }
    });
    return { value: Object.fromEntries(fields) };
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

async function load() {
  const loaded = await import(pathToFileURL(resolve(file)).href);
  const owner = [loaded.default, loaded].find((each) => typeof each?.[name] === "function");
  if (owner) return owner[name].bind(owner);
  if (typeof loaded.default === "function") return loaded.default;
  throw new TypeError(`${file} exports no function named ${name}`);
}

async function serve() {
  let candidate;
  try {
    candidate = await load();
  } catch (error) {
    return send({ row: "load", threw: describe(error) });
  }
  send({ row: "load", value: null });
  for (;;) {
    // Let work that the last row left pending begin, where it can be watched.
    await new Promise(setImmediate);
    const request = receive();
    if (request === null) return;
    try {
      const value = await candidate(...request.args);
      send({ row: request.row, ...encode(request.getters ? withGetters(value) : value) });
    } catch (error) {
      send({ row: request.row, threw: describe(error) });
    }
  }
}

// A stray rejection belongs to no row, and must not fail whichever row comes next.
process.on("unhandledRejection", () => {});
process.on("uncaughtException", () => {});
serve();
