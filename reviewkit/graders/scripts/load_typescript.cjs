// Inside the sandbox: let `require` and `import` load TypeScript. This file is both the preload and, in Node's
// loader thread, the hooks.
//
// TypeScript itself reads tsconfig.json, finds modules and compiles them, with the whole program in view. Loaders
// that see one file at a time, such as tsx, fail on a type that is exported again, and drop decorators' metadata.
"use strict";
const { existsSync, readFileSync } = require("node:fs");
const Module = require("node:module");
const path = require("node:path");
const { fileURLToPath, pathToFileURL } = require("node:url");
const { isMainThread } = require("node:worker_threads");

const TYPESCRIPT = /\.([cm]?ts|tsx)$/;
const ONLY_COMMONJS = /^\s*(module\.exports\b|exports\.\w+\s*=|export\s*=|import \w+ = require\b)/m;
// What the project says of these stands. Its other options are about checking types, or where output goes.
const HONOURED = `baseUrl paths pathsBasePath rootDirs moduleSuffixes customConditions strict strictNullChecks
  experimentalDecorators emitDecoratorMetadata jsxFactory jsxFragmentFactory jsxImportSource`.split(/\s+/);
const COMMONJS_NAMES = {
  require: "createRequire$(import.meta.url)",
  module: "{ exports: {} }",
  __filename: "decodeURIComponent(new URL(import.meta.url).pathname)",
  __dirname: "decodeURIComponent(new URL('.', import.meta.url).pathname.slice(0, -1))",
};

const isOwn = (file) => Boolean(file) && !file.includes("/node_modules/") && !file.startsWith(__dirname);
const typescript = () => require("reviewkit-typescript"); // Slow to load, and one of the threads may not need it.

function nearest(name, file) {
  const folder = path.dirname(file);
  if (existsSync(path.join(folder, name))) return path.join(folder, name);
  return folder === file ? null : nearest(name, folder);
}

function memoized(work) {
  const known = new Map();
  return (key) => (known.has(key) ? known : known.set(key, work(key))).get(key);
}

const readProject = memoized((file) => {
  const ts = typescript();
  const host = { ...ts.sys, onUnRecoverableConfigFileDiagnostic() {} };
  const { options: own = {}, fileNames = [], projectReferences = [] } =
    (file && ts.getParsedCommandLineOfConfigFile(file, {}, host)) || {};
  const options = {
    ...Object.fromEntries(HONOURED.map((name) => [name, own[name]])),
    // Node has the syntax of every target, so all that is left of one is what it means for a class's fields.
    useDefineForClassFields: own.useDefineForClassFields ?? ts.getEmitScriptTarget(own) >= ts.ScriptTarget.ES2022,
    target: ts.ScriptTarget.ES2022,
    jsx: own.jsx === ts.JsxEmit.React ? own.jsx : ts.JsxEmit.ReactJSX,
    moduleResolution: ts.ModuleResolutionKind.Bundler,
    moduleDetection: ts.ModuleDetectionKind.Force,
    ...{ allowJs: true, resolveJsonModule: true, esModuleInterop: true, preserveConstEnums: true },
    ...{ noCheck: true, noLib: true, types: [], inlineSourceMap: true, suppressOutputPathCheck: true },
  };
  return { options, fileNames, references: projectReferences.map(ts.resolveProjectReferencePath), programs: {} };
});

// The nearest tsconfig.json may only refer to others, as in Vite's template.
function projectOf(file) {
  const top = readProject(nearest("tsconfig.json", file));
  return [top, ...top.references.map(readProject)].find((each) => each.fileNames.includes(file)) ?? top;
}

function programWith(file, format) {
  const ts = typescript();
  const { options, fileNames, programs } = projectOf(file);
  if (!programs[format]?.getSourceFile(file)) {
    const declarations = fileNames.filter((name) => name.endsWith(".d.ts"));
    const roots = [...(programs[format]?.getRootFileNames() ?? declarations), file];
    const module = format === "module" ? ts.ModuleKind.ESNext : ts.ModuleKind.CommonJS;
    programs[format] = ts.createProgram(roots, { ...options, module }, undefined, programs[format]);
  }
  return programs[format];
}

function compile(file, format) {
  const program = programWith(file, format);
  const source = program.getSourceFile(file);
  const [fault] = program.getSyntacticDiagnostics(source);
  if (fault) {
    const line = source.getLineAndCharacterOfPosition(fault.start).line + 1;
    const message = typescript().flattenDiagnosticMessageText(fault.messageText, " ");
    throw new SyntaxError(`${path.relative(".", file)}, line ${line}: ${message}`);
  }
  let code = "";
  program.emit(source, (_, text) => (code = text));
  return format === "module" && !isDeclaredModule(file) ? withCommonJsNames(code, source) : code;
}

// A file of a CommonJS project is a module here only because one imports it. No line moves.
function withCommonJsNames(code, source) {
  const names = Object.keys(COMMONJS_NAMES).filter((name) => source.identifiers.has(name) && !source.locals?.has(name));
  const lines = names.map((name) => `const ${name} = ${COMMONJS_NAMES[name]};`).join("");
  return lines ? `import { createRequire as createRequire$ } from "node:module";${lines}${code.replace(/^#!/, "//")}` : code;
}

// The project's file that a specifier stands for. An alias never hides `assert` or an installed package.
function findSource(specifier, parent) {
  if (!isOwn(parent) || /^(node:|file:|assert\b)/.test(specifier)) return null;
  const [name] = /^(@[^/]+\/)?\w[^/]*/.exec(specifier) ?? [];
  if (name && existsSync(path.join(__dirname, "node_modules", name))) return null;
  const ts = typescript();
  const host = { ...ts.sys, fileExists: (file) => !/\.d\.[cm]?ts$/.test(file) && ts.sys.fileExists(file) };
  const found = ts.resolveModuleName(specifier, parent, projectOf(parent).options, host).resolvedModule;
  return isOwn(found?.resolvedFileName) ? found.resolvedFileName : null;
}

function isDeclaredModule(file) {
  const manifest = nearest("package.json", file);
  return file.endsWith(".mts") || (manifest && /"type"\s*:\s*"module"/.test(readFileSync(manifest, "utf8")));
}

function needsModules(source) {
  const ts = typescript();
  const awaits = (node) =>
    ts.isAwaitExpression(node) || node.awaitModifier || (!ts.isFunctionLike(node) && ts.forEachChild(node, awaits));
  return source.fileName.endsWith(".mts") || source.text.includes("import.meta") || awaits(source);
}

// CommonJS forgives more, so a program starts as that unless it says or shows that it is a module.
function formatOf(file, isStart) {
  if (file.endsWith(".cts") || ONLY_COMMONJS.test(readFileSync(file, "utf8"))) return "commonjs";
  if (!isStart || isDeclaredModule(file)) return "module";
  const sources = programWith(file, "module").getSourceFiles();
  return sources.some((each) => isOwn(each.fileName) && needsModules(each)) ? "module" : "commonjs";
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
