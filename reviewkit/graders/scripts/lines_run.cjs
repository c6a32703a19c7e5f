// Inside the sandbox: the lines of the submission that one call runs, from V8's own coverage.
"use strict";
const { Session } = require("node:inspector");
const { SourceMap } = require("node:module");
const { fileURLToPath } = require("node:url");

const root = `${process.cwd()}/`;
const session = new Session();
session.connect();

// A session in the same thread answers before `post` returns.
function ask(method, parameters) {
  let answer;
  session.post(method, parameters, (_, result) => (answer = result));
  return answer;
}

ask("Profiler.enable");
ask("Profiler.startPreciseCoverage", { callCount: true, detailed: true });
ask("Debugger.enable");
ask("Debugger.setSkipAllPauses", { skip: true });

function linesOf({ scriptId, functions }) {
  const source = ask("Debugger.getScriptSource", { scriptId }).scriptSource;
  const ran = new Uint8Array(source.length);
  // Inner ranges come last, and overrule the ones around them.
  const ranges = functions.flatMap((each) => each.ranges);
  ranges.sort((a, b) => a.startOffset - b.startOffset || b.endOffset - a.endOffset);
  for (const range of ranges) ran.fill(range.count ? 1 : 0, range.startOffset, range.endOffset);
  const starts = functions.filter((each) => each.ranges[0].count).map((each) => each.ranges[0].startOffset);

  const inline = /sourceMappingURL=data:application\/json;base64,(\S+)\s*$/.exec(source);
  const map = inline && new SourceMap(JSON.parse(Buffer.from(inline[1], "base64")));
  const lines = new Set();
  let offset = 0;
  for (const [index, text] of source.split("\n").entries()) {
    const column = /^\s*(\/[/*]|\*)/.test(text) ? -1 : text.search(/[\w$"'`]/);
    const startsHere = (start) => offset <= start && start < offset + text.length;
    if (column >= 0 && (ran[offset + column] || starts.some(startsHere))) {
      lines.add((map ? map.findEntry(index, column).originalLine : index) + 1);
    }
    offset += text.length + 1;
  }
  return [...lines];
}

exports.start = (row) => {
  for (const stream of [process.stdout, process.stderr]) stream.write(row); // The grader cuts the streams at these.
  ask("Profiler.takePreciseCoverage"); // Taking the counts resets them.
};

exports.stop = () => {
  const lines = {};
  for (const script of ask("Profiler.takePreciseCoverage").result) {
    const path = script.url.startsWith("file:") ? fileURLToPath(script.url) : script.url;
    if (path.startsWith(root) && !path.includes("/node_modules/")) lines[path.slice(root.length)] = linesOf(script);
  }
  return lines;
};
