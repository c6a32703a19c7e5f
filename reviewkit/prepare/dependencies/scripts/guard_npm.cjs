// Loaded ahead of npm, in a folder that holds locked.json and any vendored tarballs.
//
// `--ignore-scripts` is not enough. A package may depend on a URL, a repository or a folder, which npm would
// fetch and prepare. npm 10 has no option against that, so pacote, through which it fetches everything, is
// wrapped here. If pacote cannot be found, nothing is installed.
const fs = require("node:fs");
const path = require("node:path");

const fromNpm = require("node:module").createRequire(fs.realpathSync(process.argv[1]));
const [pacote, parse, semver, { pickRegistry, getAuth }] =
  ["pacote", "npm-package-arg", "semver", "npm-registry-fetch"].map((name) => fromNpm(name));

const here = process.cwd();
const locked = new Map(Object.entries(JSON.parse(fs.readFileSync("locked.json", "utf8"))));
const offered = new Set(); // The addresses of tarballs, as the registry gave them.

const isVendored = (spec) => spec.type === "file" && path.dirname(spec.fetchSpec) === here;

function isInRegistry(spec, options) {
  if (spec.type !== "remote") return false;
  return offered.has(spec.fetchSpec) || new URL(spec.fetchSpec).origin === new URL(pickRegistry(spec, options)).origin;
}

// npm's own registry has private packages too, but only scoped ones, and only for those who log in.
function mayBePrivate(spec, options) {
  const registry = pickRegistry(spec, options);
  if (new URL(registry).origin !== "https://registry.npmjs.org") return true;
  const { token, auth } = getAuth(registry, options);
  return Boolean(spec.scope && (token || auth));
}

function refuse(spec) {
  throw new Error(`Not from the registry: ${spec.name ?? spec.raw}`);
}

function atLockedVersion(spec) {
  const { name, type, fetchSpec } = spec.subSpec ?? spec;
  const versions = locked.get(name) ?? [];
  const range = type === "tag" ? "*" : fetchSpec;
  const version = semver.satisfies(versions[0], range) ? versions[0] : semver.maxSatisfying(versions, range);
  return version ? parse.resolve(name, version) : spec;
}

const { manifest, extract } = pacote;

pacote.manifest = async (given, options) => {
  const spec = parse(given, options.where);
  if (!spec.registry && !isVendored(spec)) refuse(spec);
  // A mirror may lack the locked version, and then the declared range decides.
  const found = await manifest(spec.registry ? atLockedVersion(spec) : spec, options).catch((error) => {
    if (error.code !== "ETARGET") throw error;
    return manifest(spec, options);
  });
  if (spec.registry) offered.add(found._resolved);
  if (spec.registry && mayBePrivate(spec.subSpec ?? spec, options)) fs.writeFileSync("may-be-private", "");
  // A package's own lock file may hold addresses, and links to any folder of this machine.
  return { ...found, _hasShrinkwrap: false };
};

pacote.extract = async (given, folder, options) => {
  const spec = parse(given, options.where);
  if (!spec.registry && !isVendored(spec) && !isInRegistry(spec, options)) refuse(spec);
  return extract(given, folder, options);
};

require("node:child_process").ChildProcess.prototype.spawn = () => {
  throw new Error("reviewkit lets npm start no program");
};
