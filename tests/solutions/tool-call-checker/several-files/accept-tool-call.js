const parse = require("./lib/parse");
const checkEnvelope = require("./lib/envelope");
const checkArguments = require("./lib/arguments");

function acceptToolCall(raw) {
  const { problem, call } = parse(raw);
  const found = problem || checkEnvelope(call) || checkArguments(call);
  return found ? { ok: false, reason: found } : { ok: true, reason: "accept" };
}

module.exports = { acceptToolCall };
