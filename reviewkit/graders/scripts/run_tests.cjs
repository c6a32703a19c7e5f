// Inside the sandbox: run test files with node:test, Jest or Vitest, and report each test on the channel.
"use strict";
const fs = require("node:fs");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const { inspect, stripVTControlCharacters } = require("node:util");

// The runners' own timeouts count wall time, which a busy machine uses up. The sandbox keeps the time.
const NO_TIMEOUT = 2 ** 30;
const GUARD = path.join(__dirname, "guard_tests.cjs");

function receive(descriptor) {
  const buffer = Buffer.alloc(1 << 16);
  let line = "";
  while (!line.endsWith("\n")) line += buffer.toString("latin1", 0, fs.readSync(descriptor, buffer));
  return JSON.parse(line);
}

// What the grader asked for, and the way to answer it.
function openJob(requests, replies) {
  const { token, ...job } = receive(requests);
  const seen = new Map();
  job.report = (test, status, detail = "") => {
    // A test can run only once its file has loaded, with what that imports.
    if (test.includes("::") && status === "failed") job.report("", "started");
    const line = Buffer.from(`\n${token}${JSON.stringify([test, status, stripVTControlCharacters(detail)])}\n`);
    for (let sent = 0; sent < line.length; ) sent += fs.writeSync(replies, line, sent);
  };
  // A second test of one name is "name[2]".
  job.name = (...parts) => {
    const name = parts.join("::");
    seen.set(name, (seen.get(name) ?? 0) + 1);
    return seen.get(name) > 1 ? `${name}[${seen.get(name)}]` : name;
  };
  job.locate = (module) => require.resolve(module, { paths: [job.packages ?? __dirname] });
  return job;
}

// The runners select a test by its groups' titles and its own, joined by spaces.
function titlePattern(name, leafOnly = false) {
  const titles = name.replace(/\[\d+\]$/, "").split("::").slice(leafOnly ? -1 : 1);
  const escaped = titles.map((title) => title.replace(/[^\w ]/g, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`));
  return `^\\s*${escaped.join("(?: | > |::)")}(?:\\[\\d+\\])?\\s*$`;
}

// node:test starts this file again for each test file, so that a failed load and an early exit are seen.
async function loadTestFile() {
  const [file, mark] = JSON.parse(process.env.REVIEWKIT_TEST_FILE);
  delete process.env.REVIEWKIT_TEST_FILE;
  const say = (...words) => fs.writeSync(2, `\n${mark}${JSON.stringify(words)}\n`);
  process.argv[1] = file; // node:test looks for snapshots beside this.
  if (process.env.REVIEWKIT_SUITE) require(GUARD);
  const { after } = require("node:test");
  const { setTimeout } = globalThis;
  try {
    await import(pathToFileURL(file).href);
  } catch (error) {
    say("failed", inspect(error).slice(0, 4000));
    process.exit(1);
  }
  process.once("beforeExit", () => say("ended"));
  // A timer that outlives the last test must not hold up the next file.
  after(() => void setTimeout(() => (say("ended"), process.exit()), 500).unref());
}

async function runNodeFile(job, file) {
  const mark = require("node:crypto").randomUUID();
  process.env.REVIEWKIT_TEST_FILE = JSON.stringify([path.resolve(file), mark]);
  const leafOnly = parseInt(process.versions.node) < 22;
  const options = job.only.length ? { testNamePatterns: job.only.map((name) => titlePattern(name, leafOnly)) } : {};
  const [titles, results] = [[], new Map()];
  let ending, loadError, lateError;
  const failAll = () => [file, ...results.keys()].forEach((name) => job.report(name, "failed", lateError));
  for await (const { type, data } of require("node:test").run({ files: [__filename], ...options })) {
    if (type === "test:stderr" && data.message.startsWith(mark)) {
      [ending, loadError] = JSON.parse(data.message.slice(mark.length));
    }
    if (type === "test:start") titles.splice(data.nesting, Infinity, data.name);
    if (type !== "test:pass" && type !== "test:fail") continue;
    const error = data.details?.error;
    const detail = error ? inspect(error.cause ?? error) : "";
    const parts = [file, ...titles.slice(0, data.nesting), data.name];
    if (path.resolve(data.name) === __filename || data.name === data.file) {
      // The file as a whole. A hook at its top level fails under the name of the file that holds it.
      if (error && error.failureType !== "subtestsFailed") lateError ??= detail;
      if (error?.failureType === "hookFailed") failAll();
    } else if (data.details?.type !== "suite") {
      // A test is cancelled when an earlier one never settles, which says nothing of this one.
      const failure = error?.failureType === "cancelledByParent" ? "missing" : "failed";
      const name = job.name(...parts);
      results.set(name, data.skip || data.todo ? "excused" : error ? failure : "passed");
      job.report(name, results.get(name), detail);
    } else if (error && !["subtestsFailed", "cancelledByParent"].includes(error.failureType)) {
      const group = parts.join("::");
      const members = [...results.keys()].filter((name) => name.startsWith(`${group}::`));
      for (const name of members.length ? members : [group]) job.report(name, "failed", detail);
    }
  }
  if (ending === "failed") return job.report(file, "failed", loadError);
  if (ending !== "ended") return;
  if (lateError) {
    failAll();
  } else {
    // A test file of plain assertions is one test, which passes by running to its end.
    const isScript = !results.size && !job.only.length && /[._-](test|spec)\.\w+$/.test(file);
    job.report(file, isScript ? "passed" : "loaded");
  }
}

async function runNode(job) {
  job.report("", "ready");
  for (const file of job.files) await runNodeFile(job, file);
}

// Jest and Vitest read the hand-out's tsconfig.json. It gains the submission's options that decide what code means.
// Returns a function that finds a module by the submission's aliases.
function honourTsconfig() {
  if (!fs.existsSync("tsconfig.sent.json") || !fs.existsSync(path.join(__dirname, "node_modules/reviewkit-typescript"))) {
    return () => null;
  }
  const ts = require("reviewkit-typescript");
  const host = { ...ts.sys, onUnRecoverableConfigFileDiagnostic() {} };
  const sent = ts.getParsedCommandLineOfConfigFile(path.resolve("tsconfig.sent.json"), {}, host)?.options ?? {};
  const { useDefineForClassFields, experimentalDecorators, emitDecoratorMetadata, downlevelIteration } = sent;
  const meaning = {
    ...{ useDefineForClassFields, experimentalDecorators, emitDecoratorMetadata, downlevelIteration },
    // The tests need at least ES2015.
    target: sent.target >= ts.ScriptTarget.ES2015 ? ts.ScriptTarget[sent.target].replace("Latest", "ESNext") : undefined,
    lib: sent.lib?.map((file) => file.slice("lib.".length, -".d.ts".length)),
  };
  const { config = {} } = ts.readConfigFile("tsconfig.json", ts.sys.readFile);
  config.compilerOptions = { ...config.compilerOptions, ...JSON.parse(JSON.stringify(meaning)) };
  fs.writeFileSync("tsconfig.json", JSON.stringify(config));
  const options = { ...sent, moduleResolution: ts.ModuleResolutionKind.Bundler };
  return (name, from) => from && ts.resolveModuleName(name, from, options, ts.sys).resolvedModule?.resolvedFileName;
}

let jestJob;
const jestReporter = {
  onRunStart() {
    jestJob.report("", "ready");
  },

  onTestFileResult(_, { testFilePath, testResults, testExecError, failureMessage }) {
    const file = path.relative(".", testFilePath);
    const isEmpty = testExecError?.message?.includes("must contain at least one test");
    const fault = testExecError && !isEmpty ? failureMessage || inspect(testExecError) : undefined;
    for (const { ancestorTitles, title, status, failureMessages } of testResults) {
      const outcome = ["passed", "failed"].includes(status) ? (fault ? "failed" : status) : "excused";
      jestJob.report(jestJob.name(file, ...ancestorTitles, title), outcome, failureMessages.join("\n") || fault);
    }
    jestJob.report(file, fault ? "failed" : "loaded", fault);
    jestJob.finished.add(file);
  },
};

// Jest loads this file again, as its reporter and as what runs each file. The guard follows the hand-out's set-up.
module.exports = function (globalConfig, config, ...rest) {
  if (new.target) return jestReporter;
  const circus = require(require.resolve("jest-circus/runner", { paths: [jestJob.locate("jest")] }));
  const setupFilesAfterEnv = [...config.setupFilesAfterEnv, GUARD];
  return (circus.default ?? circus)(globalConfig, { ...config, setupFilesAfterEnv }, ...rest);
};

async function runJest(job) {
  jestJob = { ...job, finished: new Set() };
  process.env.NODE_ENV ??= "test";
  honourTsconfig();
  const options = {
    _: job.files,
    runTestsByPath: true,
    runInBand: true,
    reporters: [__filename],
    testRunner: job.suite.length ? __filename : undefined,
    testTimeout: NO_TIMEOUT,
    testNamePattern: job.only.map((name) => titlePattern(name)).join("|") || undefined,
    ci: true,
    bail: 0,
    coverage: false,
    collectCoverage: false,
    watchman: false,
    passWithNoTests: true,
  };
  await require(job.locate("jest")).runCLI(options, [process.cwd()]);
  // Jest's configuration says that the other files hold no tests.
  for (const file of job.files) if (!jestJob.finished.has(file)) job.report(file, "loaded");
}

function reportVitestTask(job, task, parts, inherited) {
  const own = task.result?.errors?.map((error) => error.stack || error.message).join("\n");
  const fault = own || inherited;
  if (task.tasks) {
    for (const each of task.tasks) reportVitestTask(job, each, [...parts, each.name], fault);
    return fault;
  }
  const state = task.result?.state ?? task.mode;
  const status = { pass: "passed", fail: "failed", skip: "excused", todo: "excused" }[state] ?? "missing";
  job.report(job.name(...parts), inherited ? "failed" : status, fault);
}

const testsIn = (task) => (task.tasks ? task.tasks.flatMap(testsIn) : task.result ? [task] : []);

// An error outside any test, such as an assertion in a callback, fails the run. It goes to the test in whose lines it
// was thrown, or else to the one that was running, or else to all.
function blameStrayError(error, files) {
  const own = files.filter((file) => file.filepath === error.VITEST_TEST_PATH);
  const tests = (own.length ? own : files).flatMap(testsIn);
  const lines = String(error.stack).split(`${error.VITEST_TEST_PATH}:`).slice(1).map((place) => parseInt(place));
  const start = Math.max(...tests.map((test) => test.location?.line).filter((line) => line <= lines.at(-1)));
  const written = tests.filter((test) => test.location?.line === start);
  const running = tests.filter((test) => test.name === error.VITEST_TEST_NAME);
  for (const { result } of [written, running, tests].find((each) => each.length) ?? []) {
    Object.assign(result, { state: "fail", errors: [...(result.errors ?? []), error] });
  }
}

async function runVitest(job) {
  const folder = path.dirname(job.locate("vitest/package.json"));
  const { startVitest } = await import(pathToFileURL(path.join(folder, "dist/node.js")).href);
  const onInit = ({ projects }) => {
    if (job.suite.length) for (const { config } of projects) config.setupFiles.push(GUARD);
    job.report("", "ready");
  };
  const options = {
    watch: false,
    reporters: [{ onInit }],
    includeTaskLocation: true,
    testTimeout: NO_TIMEOUT,
    hookTimeout: NO_TIMEOUT,
    testNamePattern: job.only.map((name) => titlePattern(name)).join("|") || undefined,
    bail: 0,
    cache: false,
    coverage: { enabled: false },
    fileParallelism: false,
    passWithNoTests: true,
  };
  // Vite keeps its scratch files in the nearest node_modules, and the packet's is read-only.
  fs.mkdirSync("node_modules", { recursive: true });
  process.env.CI = "true"; // A missing snapshot then fails, and is not written.
  // It is asked last, so that an alias cannot hide a module that the tests use.
  const plugins = [{ name: "aliases", enforce: "post", resolveId: honourTsconfig() }];
  const vitest = await startVitest("test", job.files.map((file) => path.resolve(file)), options, { plugins });
  const ran = new Map(vitest.state.getFiles().map((task) => [path.relative(".", task.filepath), task]));
  const strays = vitest.config.dangerouslyIgnoreUnhandledErrors ? [] : vitest.state.getUnhandledErrors();
  for (const error of strays) blameStrayError(Object(error), [...ran.values()]);
  for (const file of job.files) {
    const task = ran.get(file);
    const fault = task && reportVitestTask(job, task, [file]);
    if (fault) job.report(file, "failed", fault);
    else if (task?.tasks.length || !strays.length) job.report(file, "loaded");
  }
}

async function main() {
  const job = openJob(...process.argv.splice(2).map(Number));
  const { exit } = process;
  const scripts = job.suite.filter((file) => /\.[cm]?[jt]sx?$/.test(file));
  if (job.suite.length) process.env.REVIEWKIT_SUITE = JSON.stringify([`${process.cwd()}/`, ...scripts]);
  for (const file of job.files) job.report(file, "missing");
  await { node: runNode, jest: runJest, vitest: runVitest }[job.runner](job);
  exit(0);
}

if (require.main === module) process.env.REVIEWKIT_TEST_FILE ? loadTestFile() : main();
