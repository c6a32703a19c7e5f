var TOOL_NAMES = { read_file: true, list_dir: true, search_text: true };

function has(object, key) {
	return Object.prototype.hasOwnProperty.call(object, key);
}

function notObject(value) {
	return value == null || typeof value != "object" || Array.isArray(value);
}

function getReason(raw) {
	var call, count = 0, key, parts, i;
	if (raw.length <= 0 || raw.length >= 8193) return "size";
	try {
		call = JSON.parse(raw);
	} catch (ex) {
		return "truncated_or_invalid_json";
	}
	if (notObject(call)) return "shape";
	for (key in call) count++;
	if (count != 3 || !has(call, "name") || !has(call, "call_id") || !has(call, "args")) return "schema";
	if (typeof call.name != "string" || !has(TOOL_NAMES, call.name)) return "tool_name";
	if (typeof call.call_id != "string" || call.call_id.search(/^[a-z0-9]{8,32}$/) != 0) return "call_id";
	if (notObject(call.args)) return "args";
	if (typeof call.args.path != "string" || call.args.path == "") {
		return call.name == "read_file" ? "path" : "accept";
	}
	parts = call.args.path.split("/");
	for (i = 0; i < parts.length; i++) {
		if (parts[i] == ".." || (i == 0 && parts[i] == "")) return "path";
	}
	return "accept";
}

exports.acceptToolCall = function (raw) {
	var reason = getReason(raw);
	return { reason: reason, ok: reason == "accept" };
};
