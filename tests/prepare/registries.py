"""A PyPI and an npm registry on loopback, with packages made on the spot."""

import contextlib
import http.server
import importlib.metadata
import io
import json
import tarfile
import threading
import zipfile

import reviewkit as rk


def tarball(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


def wheel(name, version, requires=(), files=None, scripts="", tag="py3-none-any"):
    """The file's name and its bytes."""
    info, packed = f"{name}-{version}.dist-info", io.BytesIO()
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nProvides-Extra: x\n"
    contents = {
        f"{name}.py": f"version = {version!r}\nshout = str.upper\ndef main():\n    print('ran', version)\n",
        f"{info}/METADATA": metadata + "".join(f"Requires-Dist: {each}\n" for each in requires),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{scripts}\n",
        f"{info}/RECORD": "",
    }
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, text in (contents | (files or {})).items():
            archive.writestr(path, text)
    return f"{name}-{version}-{tag}.whl", packed.getvalue()


class Registry(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.pages, self.asked, self.stall = {}, [], None

    def add_file(self, project, file, data):
        self.pages[f"/files/{file}"] = data
        index = f"/simple/{project}/"
        self.pages[index] = self.pages.get(index, b"") + f'<a href="/files/{file}">{file}</a>'.encode()
        return f"{self.url}/files/{file}"

    def add_wheel(self, name, version, **options):
        return self.add_file(name, *wheel(name, version, **options))

    def add_source(self, name, version, files):
        packed = tarball({f"{name}-{version}/{file}": text for file, text in files.items()})
        return self.add_file(name, f"{name}-{version}.tar.gz", packed)

    def add_setuptools(self):
        """The real one, from this environment."""
        ours = importlib.metadata.distribution("setuptools")
        files = {
            f"{folder}/{name}": data
            for folder in ("setuptools", "_distutils_hack")
            for name, data in rk.read_tree(ours.locate_file(folder)).items()
        }
        files[f"setuptools-{ours.version}.dist-info/entry_points.txt"] = ours.read_text("entry_points.txt")
        self.add_wheel("setuptools", ours.version, files=files)

    def add_npm(self, name, version, files=None, **fields):
        manifest = {"name": name, "version": version, **fields}
        own = {"package.json": json.dumps(manifest), "index.js": f"exports.version = {version!r}"}
        path = f"/{name}/-/{name.rpartition('/')[2]}-{version}.tgz"
        self.pages[path] = tarball({f"package/{file}": text for file, text in (own | (files or {})).items()})
        versions = json.loads(self.pages.get(f"/{name}", "{}")).get("versions", {})
        versions[version] = manifest | {"dist": {"tarball": self.url + path}}
        listing = {"name": name, "dist-tags": {"latest": version}, "versions": versions}
        self.pages[f"/{name}"] = json.dumps(listing).encode()
        return self.url + path


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.server.stall:
            self.server.stall.wait()
            return
        page = self.server.pages.get(self.path.replace("%2f", "/"))
        self.send_response(404 if page is None else 200)
        self.send_header("Content-Type", "text/html" if "/simple/" in self.path else "application/json")
        self.send_header("Content-Length", str(len(page or b"")))
        self.end_headers()
        self.wfile.write(page or b"")

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serving():
    with Registry() as registry:
        threading.Thread(target=registry.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield registry
        finally:
            registry.shutdown()
