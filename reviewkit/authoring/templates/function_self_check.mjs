// Tries your function on the public cases. Run it with: node self-check.mjs
import { readFileSync } from "node:fs";
import { fileURLToPath, pathToFileURL } from "node:url";

const [FILE, FUNCTION] = ["@FILE@", "@FUNCTION@"];

// The JSON form of a value that has an obvious one.
function plain(key, value) {
  if (typeof value === "bigint") return Number(value);
  return typeof value?.next === "function" ? [...value] : value;
}

function same(got, expected, tolerance) {
  if (typeof got === "number" && typeof expected === "number") {
    return Math.abs(got - expected) <= tolerance * (1 + 1e-9);
  }
  if (!(got instanceof Object && expected instanceof Object)) return got === expected;
  const keys = Object.keys(expected);
  return (
    Array.isArray(got) === Array.isArray(expected) &&
    Object.keys(got).length === keys.length &&
    keys.every((key) => Object.hasOwn(got, key) && same(got[key], expected[key], tolerance))
  );
}

process.chdir(fileURLToPath(new URL(".", import.meta.url)));
const loaded = await import(pathToFileURL(FILE));
const yours = loaded[FUNCTION] ?? loaded.default?.[FUNCTION] ?? loaded.default;
const cases = readFileSync("self-check-cases.jsonl", "utf8").split("\n").filter(Boolean).map((line) => JSON.parse(line));
let passed = 0;
for (const { args, expect, tolerance = 0 } of cases) {
  const call = `${FUNCTION}(${JSON.stringify(args).slice(1, -1)})`;
  try {
    const got = JSON.stringify(await yours(...args), plain);
    if (got !== undefined && same(JSON.parse(got), expect, tolerance)) passed += 1;
    else console.log(`${call} gave ${got}, and should give ${JSON.stringify(expect)}`);
  } catch (error) {
    console.log(`${call} threw ${error}`);
  }
}
console.log(`${passed} of ${cases.length} public cases pass.`);
process.exitCode = passed === cases.length ? 0 : 1;
