// Inside the sandbox: run test files as `node --test` does, and report each test on the channel.

const fs = require("node:fs");
const path = require("node:path");
const { run } = require("node:test");

const files = process.argv.slice(3, -2);
const [requests, replies] = process.argv.slice(-2).map(Number);
const buffer = Buffer.alloc(256);
const token = buffer.toString("utf8", 0, fs.readSync(requests, buffer)).trim();

function report(test, status, detail = "") {
  fs.writeSync(replies, `\n${token}${JSON.stringify([test, status, detail])}\n`);
}

async function runFile(file) {
  const unfinished = [];
  for await (const { type, data } of run({ files: [path.resolve(file)] })) {
    const name = data?.name === path.resolve(file) || data?.name === file ? file : `${file}::${data?.name}`;
    if (type === "test:enqueue" && name !== file) unfinished.push(name);
    if (type !== "test:pass" && type !== "test:fail") continue;
    if (unfinished.includes(name)) unfinished.splice(unfinished.indexOf(name), 1);
    const error = data.details?.error;
    // Node passes a file that exits before its first test, so only tests speak for a file or a group.
    const isGroup = name === file || data.details?.type === "suite";
    if (data.skip || data.todo) report(name, "skipped");
    else if (type === "test:pass" && !isGroup) report(name, "passed");
    else if (type === "test:fail" && !(isGroup && error?.failureType === "subtestsFailed")) {
      report(name, "failed", String(error?.message ?? ""));
    }
  }
  for (const name of unfinished) report(name, "failed", "The process ended before this test did.");
}

(async () => {
  report("", "ready");
  for (const file of files) await runFile(file);
  process.exit(0);
})();
