const LIMIT = 8192;

/**
 * Decide whether a piece of model output may be run.
 * @param {string} raw
 * @returns {{ok: boolean, reason: string}}
 */
function acceptToolCall(raw) {
    // 1. Size
    if (raw === "" || raw.length > LIMIT) {
        return fail("size");
    }

    // 2. Parse. We don't try to repair anything.
    let obj = null;
    try {
        obj = JSON.parse(raw);
    } catch (err) {
        return fail("truncated_or_invalid_json");
    }

    // 3. Shape
    if (typeof obj !== "object" || obj === null || Array.isArray(obj)) {
        return fail("shape");
    }

    // 4. Exactly these keys
    const expected = ["args", "call_id", "name"];
    const actual = Object.keys(obj).sort();
    if (actual.length !== expected.length || actual.some((k, i) => k !== expected[i])) {
        return fail("schema");
    }

    // 5. Allow-list
    if (obj.name !== "read_file" && obj.name !== "list_dir" && obj.name !== "search_text") {
        return fail("tool_name");
    }

    // 6. Id
    if (typeof obj.call_id !== "string" || !obj.call_id.match(/^[a-z0-9]{8,32}$/)) {
        return fail("call_id");
    }

    // 7. Arguments
    const args = obj.args;
    if (typeof args !== "object" || args === null || Array.isArray(args)) {
        return fail("args");
    }

    // 8. Path
    const hasPath = typeof args.path === "string" && args.path.length > 0;
    if (!hasPath && obj.name === "read_file") {
        return fail("path");
    }
    if (hasPath) {
        const segments = args.path.split("/");
        if (segments[0] === "" || segments.includes("..")) {
            return fail("path");
        }
    }

    return { ok: true, reason: "accept" };
}

function fail(reason) {
    return { ok: false, reason: reason };
}

module.exports = { acceptToolCall };
