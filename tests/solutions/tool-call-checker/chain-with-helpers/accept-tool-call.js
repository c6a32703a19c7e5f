'use strict';

const MAX_LENGTH = 8192;
const ALLOWED_TOOLS = ['read_file', 'list_dir', 'search_text'];
const REQUIRED_KEYS = ['name', 'call_id', 'args'];
const ID_PATTERN = /^[a-z0-9]{8,32}$/;

function reject(reason) {
  return { ok: false, reason };
}

function isPlainObject(value) {
  return value !== null && typeof value === 'object' && !Array.isArray(value);
}

function isUnsafe(path) {
  return path.startsWith('/') || path.split('/').some((segment) => segment === '..');
}

function acceptToolCall(raw) {
  if (typeof raw !== 'string' || raw.length === 0 || raw.length > MAX_LENGTH) return reject('size');

  let call;
  try {
    call = JSON.parse(raw);
  } catch {
    return reject('truncated_or_invalid_json');
  }

  if (!isPlainObject(call)) return reject('shape');
  if (Object.keys(call).length !== REQUIRED_KEYS.length) return reject('schema');
  if (!REQUIRED_KEYS.every((key) => Object.hasOwn(call, key))) return reject('schema');
  if (!ALLOWED_TOOLS.includes(call.name)) return reject('tool_name');
  if (typeof call.call_id !== 'string' || !ID_PATTERN.test(call.call_id)) return reject('call_id');
  if (!isPlainObject(call.args)) return reject('args');

  const { path } = call.args;
  if (call.name === 'read_file' && (typeof path !== 'string' || path.length === 0)) return reject('path');
  if (typeof path === 'string' && isUnsafe(path)) return reject('path');

  return { ok: true, reason: 'accept' };
}

module.exports = { acceptToolCall };
