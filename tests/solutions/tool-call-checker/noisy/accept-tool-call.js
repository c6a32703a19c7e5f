console.log("checker loaded");
let seen = 0;

function done(reason, detail) {
  console.log(JSON.stringify({ row: seen, reason }));
  console.error(`[checker] #${seen} ${reason}: ${detail}`);
  process.stdout.write("no newline after this");
  return { ok: reason == "accept", reason, detail };
}

function acceptToolCall(raw) {
  seen++;
  console.warn("input was", raw);
  if (raw.length === 0) return done("size", "empty");
  if (raw.length > 8192) return done("size", `${raw.length} units`);
  let json;
  try {
    json = JSON.parse(raw);
  } catch (e) {
    return done("truncated_or_invalid_json", e.message);
  }
  if (json === null) return done("shape", "null");
  if (Array.isArray(json)) return done("shape", "array");
  if (typeof json !== "object") return done("shape", typeof json);
  for (const key of Object.keys(json)) {
    if (key !== "name" && key !== "call_id" && key !== "args") return done("schema", "extra " + key);
  }
  if (Object.keys(json).length < 3) return done("schema", "a key is missing");
  if (!["list_dir", "read_file", "search_text"].includes(json.name)) return done("tool_name", "unknown tool");
  if (typeof json.call_id !== "string") return done("call_id", "not a string");
  if (!/^[a-z0-9]{8,32}$/.test(json.call_id)) return done("call_id", "bad format");
  if (!json.args || typeof json.args !== "object" || Array.isArray(json.args)) return done("args", "not an object");
  const file = json.args.path;
  if (typeof file === "string") {
    if (file.startsWith("/")) return done("path", "absolute");
    if (file.split("/").includes("..")) return done("path", "traversal");
  }
  if (json.name === "read_file" && (!file || typeof file !== "string")) return done("path", "no path");
  return done("accept", "fine");
}

module.exports = { acceptToolCall };
