// Inside the sandbox, before a suite's file loads: keep the submission from replacing an assertion, and fail a test
// that is handed a value that equals everything.
"use strict";
const assert = require("node:assert");

const [root, ...suite] = JSON.parse(process.env.REVIEWKIT_SUITE);
const MOST_PARTS = 10_000; // Looked at in one value, so that an assertion in a loop stays quick.
const isFunction = (owner, name) => typeof Object.getOwnPropertyDescriptor(owner, name)?.value === "function";
const functionsOf = (owner) => Object.getOwnPropertyNames(owner).filter((name) => isFunction(owner, name));

function isAskedBySubmission() {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 50;
  const frames = String(new Error().stack).split("\n");
  Error.stackTraceLimit = stackTraceLimit;
  const nearest = frames.find((frame) => frame.includes(root) && !frame.includes("/node_modules/"));
  return Boolean(nearest) && !suite.some((file) => nearest.includes(`${root}${file}:`));
}

// From now on, only the suite and the runner can change these functions.
function protect(owner, names = functionsOf(owner), wrap = (original) => original) {
  for (const name of names) {
    if (!isFunction(owner, name) || !Object.getOwnPropertyDescriptor(owner, name).configurable) continue;
    let current = wrap(owner[name], name);
    Object.defineProperty(owner, name, {
      configurable: owner === globalThis, // The global object of Jest 30 allows nothing else.
      get: () => current,
      set(value) {
        if (!isAskedBySubmission()) current = value;
      },
    });
  }
}

const onlyForSuite = (original) =>
  new Proxy(original, { apply: (...call) => (isAskedBySubmission() ? undefined : Reflect.apply(...call)) });

function* matchersIn(value) {
  const parts = new Set([value]);
  for (const part of parts) {
    if (Object(part) !== part || ArrayBuffer.isView(part) || typeof part === "function") continue;
    if ("asymmetricMatch" in part && typeof part.asymmetricMatch === "function") yield part;
    else if (parts.size < MOST_PARTS) {
      const isCollection = part instanceof Map || part instanceof Set;
      const fields = Array.isArray(part) || isCollection ? part.values() : plainFields(part);
      for (const each of fields) if (typeof each === "object") parts.add(each);
    }
  }
}

// A getter may count its calls, so none is asked.
const plainFields = (part) => Object.values(Object.getOwnPropertyDescriptors(part)).map((field) => field.value);

function matchesEverything(matcher) {
  try {
    return !matcher.$$typeof && [Symbol(), -7919003, "\0"].every((each) => matcher.asymmetricMatch(each));
  } catch {
    return false;
  }
}

// Jest and Vitest obey a matcher such as `expect.anything()` on either side of a comparison.
function checking(valuesOf) {
  const apply = (matcher, self, args) => {
    const [received, ...expected] = valuesOf(self, args);
    const compared = typeof received === "function" ? received.mock?.calls : received;
    if (!matchersIn(compared).next().done || [...matchersIn(expected)].some(matchesEverything)) {
      throw new Error("The value under test holds a matcher, which would pass in place of a real value.");
    }
    return Reflect.apply(matcher, self, args);
  };
  return (original, name) => (/Equal$|MatchObject|HaveProperty|With$/.test(name) ? new Proxy(original, { apply }) : original);
}

protect(assert);
protect(assert.strict);
protect(Object, ["is"]);
protect(globalThis, ["expect", "test", "it", "describe"]);
const vitestExpect = globalThis[Symbol.for("expect-global")];
const jestMatchers = globalThis[Symbol.for("$$jest-matchers-object")]?.matchers;
if (vitestExpect) {
  const assertions = Object.getPrototypeOf(vitestExpect(0));
  protect(assertions, undefined, checking((self, args) => [self?.__flags?.object, ...args]));
} else if (jestMatchers) {
  protect(jestMatchers, undefined, checking((_, args) => args));
} else {
  const nodeTest = require("node:test");
  protect(nodeTest);
  protect(nodeTest.assert ?? {}, undefined, onlyForSuite);
}
protect(vitestExpect ?? globalThis.expect ?? {}, ["addEqualityTesters"], onlyForSuite);
