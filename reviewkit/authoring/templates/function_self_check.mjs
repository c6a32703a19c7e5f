// Tries your function on the public cases. Run it with: node self-check.mjs
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import grader from "./self_check_parts/serve_rows.cjs";

const [FILE, FUNCTION] = ["@FILE@", "@FUNCTION@"];

function same(got, expected, tolerance) {
  if (typeof got === "number" && typeof expected === "number") {
    return got === expected || Math.abs(got - expected) <= tolerance * (1 + 1e-9);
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
const yours = await grader.load(FILE, FUNCTION);
const cases = readFileSync("self-check-cases.jsonl", "utf8").split("\n").filter(Boolean).map((line) => JSON.parse(line));
let passed = 0;
for (const { args, expect, tolerance = 0 } of cases) {
  const call = `${FUNCTION}(${JSON.stringify(args).slice(1, -1)})`;
  const [what, got] = await grader.answer(yours, { args });
  if (what !== "value") console.log(`${call} ${what === "threw" ? "threw" : "gave what the grader cannot take:"} ${got}`);
  else if (same(JSON.parse(got), expect, tolerance)) passed += 1;
  else console.log(`${call} gave ${got}, and should give ${JSON.stringify(expect)}`);
}
console.log(`${passed} of ${cases.length} public cases pass.`);
process.exitCode = passed === cases.length ? 0 : 1;
