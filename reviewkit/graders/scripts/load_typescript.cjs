// Inside the sandbox: let `require` and `import` load TypeScript, and find files without their extensions.
// Types are not checked. This file is both the preload and, in Node's loader thread, the hooks.
"use strict";
const { existsSync, readFileSync, statSync } = require("node:fs");
const Module = require("node:module");
const path = require("node:path");
const { fileURLToPath, pathToFileURL } = require("node:url");
const { isMainThread } = require("node:worker_threads");

const TYPESCRIPT = /\.([cm]?ts|tsx)$/;
const ONLY_A_MODULE = /\bimport\.meta\b|^((export )?(const|let|var) [^=]*= )?await |^for await /m;
const ONLY_COMMONJS = /^\s*(module\.exports\b|exports\.\w+\s*=|export\s*=)/m;

function nearest(name, file) {
  const folder = path.dirname(file);
  if (existsSync(path.join(folder, name))) return path.join(folder, name);
  return folder === file ? null : nearest(name, folder);
}

function compile(file, format) {
  const ts = require("reviewkit-typescript");
  const settings = nearest("tsconfig.json", file);
  const own = (settings && ts.readConfigFile(settings, ts.sys.readFile).config?.compilerOptions) ?? {};
  const { experimentalDecorators, useDefineForClassFields } = own;
  const { outputText, diagnostics } = ts.transpileModule(readFileSync(file, "utf8"), {
    fileName: file.replace(/\.[cm]ts$/, ".ts"),
    reportDiagnostics: true,
    compilerOptions: {
      experimentalDecorators,
      useDefineForClassFields,
      module: format === "module" ? "ESNext" : "CommonJS",
      target: "ES2022",
      jsx: "react-jsx",
      esModuleInterop: true,
      inlineSourceMap: true,
    },
  });
  const fault = diagnostics.find((each) => each.file);
  if (!fault) return outputText;
  const line = fault.file.getLineAndCharacterOfPosition(fault.start).line + 1;
  const message = ts.flattenDiagnosticMessageText(fault.messageText, " ");
  throw new SyntaxError(`${path.relative(".", file)}, line ${line}: ${message}`);
}

// TypeScript lets `./a` and `./a.js` both stand for a.ts, and a folder for its index.
function findSource(specifier, parent) {
  if (!/^\.\.?(\/|$)/.test(specifier) || !parent || parent.includes("/node_modules/")) return null;
  const base = path.resolve(path.dirname(parent), specifier);
  const endings = [".ts", ".tsx", ".js", ".json", "/index.ts", "/index.js"];
  const guesses = [base, base.replace(/\.([cm]?)js$/, ".$1ts"), ...endings.map((ending) => base + ending)];
  return guesses.find((guess) => existsSync(guess) && statSync(guess).isFile()) ?? null;
}

// CommonJS forgives more, such as a type that is exported again. So a program starts as that where it can.
function formatOf(file, isStart) {
  const source = readFileSync(file, "utf8");
  if (file.endsWith(".cts") || ONLY_COMMONJS.test(source)) return "commonjs";
  const manifest = nearest("package.json", file);
  const declared = file.endsWith(".mts") || (manifest && /"type"\s*:\s*"module"/.test(readFileSync(manifest, "utf8")));
  return isStart && !declared && !ONLY_A_MODULE.test(source) ? "commonjs" : "module";
}

const starts = new Set();

exports.resolve = async (specifier, context, next) => {
  const parent = context.parentURL?.startsWith("file:") ? fileURLToPath(context.parentURL) : null;
  const file = findSource(specifier, parent);
  const found = await next(file ? pathToFileURL(file).href : specifier, context);
  if (!parent || parent.startsWith(__dirname)) starts.add(found.url);
  return file?.endsWith(".json") ? { ...found, importAttributes: { type: "json" } } : found;
};

exports.load = async (url, context, next) => {
  if (!url.startsWith("file:") || !TYPESCRIPT.test(fileURLToPath(url))) return next(url, context);
  const file = fileURLToPath(url);
  const format = formatOf(file, starts.has(url));
  // Given no source, Node hands the file to `require`.
  return { format, source: format === "module" ? compile(file, format) : null, shortCircuit: true };
};

for (const extension of [".ts", ".cts", ".tsx"]) {
  Module._extensions[extension] = (module, file) => module._compile(compile(file, "commonjs"), file);
}
const resolveFilename = Module._resolveFilename;
Module._resolveFilename = (request, parent, ...rest) =>
  resolveFilename.call(Module, findSource(request, parent?.filename) ?? request, parent, ...rest);
if (isMainThread) Module.register(pathToFileURL(__filename));
