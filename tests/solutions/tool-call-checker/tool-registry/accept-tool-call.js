const { isDeepStrictEqual } = require("node:util");
const { posix } = require("node:path");

const Reason = Object.freeze({
  SIZE: "size",
  SYNTAX: "truncated_or_invalid_json",
  SHAPE: "shape",
  SCHEMA: "schema",
  TOOL: "tool_name",
  ID: "call_id",
  ARGS: "args",
  PATH: "path",
  ACCEPT: "accept",
});

const contained = (p) => !posix.isAbsolute(p) && !p.split(posix.sep).includes("..");
const requiredPath = ({ path }) => typeof path === "string" && path.length > 0 && contained(path);
const optionalPath = ({ path }) => typeof path !== "string" || contained(path);
const registry = new Map().set("read_file", requiredPath).set("list_dir", optionalPath).set("search_text", optionalPath);
const scalarOrList = (v) => Object(v) !== v || Array.isArray(v);

function inspect(raw) {
  if (raw.length === 0 || raw.length > 0x2000) return Reason.SIZE;
  let envelope;
  try {
    envelope = JSON.parse(raw);
  } catch {
    return Reason.SYNTAX;
  }
  if (scalarOrList(envelope)) return Reason.SHAPE;
  if (!isDeepStrictEqual(Object.keys(envelope).sort(), ["args", "call_id", "name"])) return Reason.SCHEMA;
  const validator = registry.get(envelope.name);
  if (!validator) return Reason.TOOL;
  if (typeof envelope.call_id !== "string" || !/^[a-z0-9]{8,32}$/.test(envelope.call_id)) return Reason.ID;
  if (scalarOrList(envelope.args)) return Reason.ARGS;
  return validator(envelope.args) ? Reason.ACCEPT : Reason.PATH;
}

module.exports.acceptToolCall = (raw) => {
  const reason = inspect(raw);
  return { ok: reason === Reason.ACCEPT, reason };
};
