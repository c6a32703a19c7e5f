function typeOf(value) {
  return Object.prototype.toString.call(value).slice(8, -1);
}

function classify(message) {
  switch (true) {
    case typeOf(message) !== "Object":
      return "shape";
    case Object.keys(message).length !== 3:
    case Object.keys(message).sort().join("|") !== "args|call_id|name":
      return "schema";
  }
  let needsPath = false;
  switch (message.name) {
    case "read_file":
      needsPath = true;
      break;
    case "list_dir":
    case "search_text":
      break;
    default:
      return "tool_name";
  }
  switch (true) {
    case typeOf(message.call_id) !== "String":
    case /^[a-z0-9]{8,32}$/.exec(message.call_id) === null:
      return "call_id";
    case typeOf(message.args) !== "Object":
      return "args";
    case typeOf(message.args.path) !== "String":
    case message.args.path === "":
      return needsPath ? "path" : "accept";
    case message.args.path.indexOf("/") === 0:
    case ("/" + message.args.path + "/").indexOf("/../") !== -1:
      return "path";
    default:
      return "accept";
  }
}

function acceptToolCall(raw) {
  let outcome = "size";
  if (raw && raw.length <= 8192) {
    try {
      outcome = classify(JSON.parse(raw));
    } catch {
      outcome = "truncated_or_invalid_json";
    }
  }
  return { ok: outcome === "accept", reason: outcome };
}

module.exports = { acceptToolCall };
