"""Dockerfiles: what a build gets, what is stored, and how an image runs."""

import base64
import http.server
import json
import os
import secrets
import shutil
import subprocess
import threading

import pytest
from helpers import processes_with, wait_until
from imaging import BASE, own_builder

import reviewkit as rk
from reviewkit.prepare.images import ImageNotBuilt, NoBuilderError, builder, image_for, store

APP = f"""FROM {BASE} AS first
COPY greeting /made
RUN --mount=type=cache,target=/cache \\
    --network=host echo built >> /made
FROM --platform=linux/s390x {BASE}
VOLUME /data
RUN mkdir -p /etc /usr/lib && echo shared > /usr/lib/library
RUN echo 'app:x:7:7::/home/app:/bin/sh' > /etc/passwd
WORKDIR /srv/app
RUN --mount=from=first,source=/made,target=/mounted cat /mounted > made
COPY --link . .
ENV WORD=hi
USER app
ENTRYPOINT ["sh", "-c"]
CMD ["cat made; echo $WORD $HOME $PWD"]
"""
FILES = {"Dockerfile": APP.encode(), "greeting": b"hello\n", "index.html": b"1"}


@pytest.fixture(scope="module", autouse=True)
def podman(tmp_path_factory):
    with own_builder(tmp_path_factory.mktemp("podman")):
        yield


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    image_for(FILES, "Dockerfile", folder, build=True)
    return folder


@pytest.fixture(params=["overlay", "copy"])
def sandbox(request, monkeypatch):
    if request.param == "copy":
        monkeypatch.setattr("reviewkit.sandbox.sandbox.has_overlays", lambda: False)
    return rk.Sandbox(rk.find_runtime("python"), "bubblewrap", rk.Limits(disk_mb=8))


def built(tmp_path, *lines, **files):
    files = {name: text.encode() for name, text in files.items()}
    return image_for({"Dockerfile": "\n".join(lines).encode(), **files}, "Dockerfile", tmp_path, build=True)


def held_by_podman():
    return [subprocess.check_output(["podman", *each, "-aq"]) for each in (["images"], ["ps", "--external"])]


def shell(sandbox, image, line):
    with sandbox.with_image(image).folder({}) as folder:
        return sandbox.with_image(image).run(folder, ["sh", "-c", line])


def test_a_stored_image_runs_without_a_builder_and_each_folder_has_its_own_writes(
    sandbox, stored, monkeypatch
):
    sandbox.can_watch  # noqa: B018 (bubblewrap is found while PATH is whole)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")
        image = image_for(FILES, "Dockerfile", stored, build=True)
    sandbox = sandbox.with_image(image)
    with sandbox.folder({"laid": "over\n", "greeting": None}) as folder:
        assert sandbox.run(folder, image.command).stdout == "hello\nbuilt\nhi /home/app /srv/app\n"
        assert sandbox.run(folder, ["sh", "-ec", "cat laid > /data/db; echo more >> made"]).succeeded
        assert sandbox.run(folder, ["cat", "/data/db", "greeting"]).stdout == "over\n"
        assert folder.read("made") == b"hello\nbuilt\nmore\n"
        assert (list(folder.tree()), list(folder.temporary_files())) == (["laid", "made"], ["data/db"])
    shell(sandbox, image, "echo changed > /usr/lib/library")
    assert shell(sandbox, image, "cat made /data/db /usr/lib/library").stdout == "hello\nbuilt\nshared\n"
    assert (
        shell(sandbox, image, "for n in 1 2 3; do head -c 4000000 /dev/zero > /data/$n; done").breach
        == "disk"
    )


def test_an_image_reaches_its_endpoints_and_is_reached_on_port_80(sandbox, stored):
    sandbox = sandbox.with_image(image_for(FILES, "Dockerfile", stored, build=False))
    endpoint, line = rk.Endpoint(rk.Reply("told")), "wget -qO index.html $0 && exec httpd -f -p 80"
    with (
        sandbox.folder({"index.html": None}) as folder,
        sandbox.start(folder, ["sh", "-c", line, endpoint.url], services=[endpoint], listens=True) as process,
    ):
        wait_until(process.network.listeners)
        with process.network.connect(80) as connection:
            connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
            assert connection.makefile("rb").read().endswith(b"told")


def test_links_and_devices_lead_nowhere(sandbox, tmp_path):
    outside = tmp_path / "outside"
    rk.write_tree(outside, {"answers": "sealed"})
    links = f"ln -s {outside} /out && ln -s /oldroot{outside} /.sandbox && mkfifo /pipe && ln -s /real /app"
    image = built(tmp_path / "store", f"FROM {BASE}", f"RUN {links} && mkdir -p /real/a", "WORKDIR /app/a")
    assert not [path for path in (tmp_path / "store").rglob("*") if path.is_symlink() or path.is_fifo()]
    sandbox = sandbox.with_image(image)
    with sandbox.folder({}) as folder:
        assert sandbox.run(folder, ["sh", "-c", "cat /out/answers; ls /pipe; pwd"]).stdout == "/real/a\n"
        sandbox.run(folder, ["sh", "-c", f"mv /real /moved; ln -s /oldroot{outside} /real"])
        assert sandbox.run(folder, ["pwd"]).stdout == "/real/a\n"
    assert [path.name for path in outside.iterdir()] == ["answers"]


def test_shared_files_are_stored_once_and_pruned_when_no_image_needs_them(sandbox, stored, tmp_path):
    folder = shutil.copytree(stored, tmp_path / "images", copy_function=shutil.copyfile)
    before = set((folder / "files").iterdir())
    other = built(folder, f"FROM {BASE}", "COPY own /", own="mine")
    assert sum(path.stat().st_size for path in set((folder / "files").iterdir()) - before) < 1000
    assert shell(sandbox, other, "cat own; echo more > own").stdout == "mine"
    store.ImageStore(folder).prune({image_for(FILES, "Dockerfile", folder, build=False).digest})
    assert set((folder / "files").iterdir()) == before
    image = image_for(FILES, "Dockerfile", folder, build=False)
    (folder / "files" / image.files["srv/app/made"].digest).write_text("changed")
    with pytest.raises(rk.PinError, match="has changed"):
        shell(sandbox, image, "true")
    with pytest.raises(rk.PinError, match="has changed"):
        store.ImageStore(folder).verify()
    store.ImageStore(folder).prune(set())
    assert not [path for path in folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("dockerfile", "source"),
    [("api/Dockerfile", "main"), ("api/Dockerfile", "api/main"), ("docker/dockerfile", ".")],
)
def test_the_context_is_the_nearest_folder_with_what_is_copied(tmp_path, dockerfile, source):
    text = f"\ufeffFROM scratch\r\nCOPY {source} /got/\r\n"
    image = image_for({dockerfile: text.encode(), "api/main": b""}, dockerfile, tmp_path, build=True)
    assert any(name.endswith("/main") for name in image.files)


def test_a_compiled_file_of_the_hand_out_reaches_the_build_in_any_folder(tmp_path):
    handout = {"driver.o": b"\x7fELF given"}
    own = {"Dockerfile": b"FROM scratch\nCOPY . /got/", "own.c": b"", "own.o": b"\x7fELF stale"}
    files = {f"api/{name}": data for name, data in (handout | own).items()}
    image = image_for(files, "api/Dockerfile", tmp_path, build=True, handout=handout)
    assert {name for name in image.files if name.endswith(".o")} == {"got/driver.o"}


def test_a_failed_build_is_tried_once_and_leaves_nothing_with_the_builder(tmp_path):
    files, logs = {"Dockerfile": f"FROM {BASE}\nRUN cat /proc/sys/kernel/random/uuid; false".encode()}, []
    before = held_by_podman()
    built(tmp_path, f"FROM {BASE} AS first", "RUN touch /a", "FROM scratch", "COPY --from=first /a /")
    for retry in (False, False, True):
        if retry:
            store.ImageStore(tmp_path).drop_failures()
        with pytest.raises(ImageNotBuilt) as failure:
            image_for(files, "Dockerfile", tmp_path, build=True)
        logs.append(failure.value.log)
    assert logs[0] == logs[1] != logs[2]
    assert held_by_podman() == before


def test_without_a_builder_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setattr(builder, "find_program", lambda name: None)
    with pytest.raises(NoBuilderError, match="apt install podman"):
        image_for(FILES, "Dockerfile", tmp_path, build=True)
    assert "apt install podman" in next(each.detail for each in rk.doctor() if each.part == "builder")


def test_a_build_has_limits_on_time_and_size(tmp_path, monkeypatch):
    token = secrets.token_hex(8)
    with monkeypatch.context() as patch, pytest.raises(ImageNotBuilt) as failure:
        patch.setattr(builder, "LONGEST_BUILD_SECONDS", 2)
        built(tmp_path, f"FROM {BASE}", f"RUN sleep 600; : {token}")
    assert "stopped after 2 seconds" in failure.value.log
    assert processes_with(token) == []
    monkeypatch.setattr(store, "LARGEST_IMAGE", 1000)
    with pytest.raises(ImageNotBuilt) as failure:
        built(tmp_path, f"FROM {BASE}")
    assert "larger than" in failure.value.log


def test_a_build_gets_nothing_of_the_leads(tmp_path, monkeypatch):
    secret = secrets.token_hex(8)
    monkeypatch.setenv("MODEL_API_KEY", secret)
    monkeypatch.setenv("ftp_proxy", f"http://lead:{secret}@127.0.0.1:1")
    monkeypatch.setenv("https_proxy", f"http://lead:{secret}@127.0.0.1:1")
    log = built(tmp_path, f"FROM {BASE}", "ARG MODEL_API_KEY", "RUN env").log
    assert "PATH=" in log
    assert secret not in log
    subprocess.run(["podman", "save", "-qo", tmp_path / "private.tar", BASE], check=True)
    for lines, words in (
        ([f"FROM docker-archive:{tmp_path}/private.tar"], "rejected by policy"),
        ([f"FROM {BASE}", "RUN --mount=type=bind,source=../auth.json,target=/out true"], "COPY ../auth.json"),
        ([f"FROM {BASE}", "RUN echo `true`", "RU\\", "N --network=host true"], "not allowed"),
    ):
        with pytest.raises(ImageNotBuilt) as failure:
            built(tmp_path, *lines)
        assert words in failure.value.log


def test_a_build_does_not_use_the_leads_registry_logins(tmp_path, monkeypatch):
    heard = []

    class Registry(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(self.headers.get("Authorization"))
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="ours"')
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Registry) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host, login = (
            f"127.0.0.1:{server.server_port}",
            base64.b64encode(b"lead:" + os.urandom(4).hex().encode()),
        )
        logins = json.dumps({"auths": {host: {"auth": login.decode()}}})
        places = [".docker/config.json", ".config/containers/auth.json", "auth.json"]
        insecure = f'[[registry]]\nlocation = "{host}"\ninsecure = true\n'
        rk.write_tree(tmp_path, dict.fromkeys(places, logins) | {"registries.conf": insecure})
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("REGISTRY_AUTH_FILE", str(tmp_path / "auth.json"))
        monkeypatch.setenv("CONTAINERS_REGISTRIES_CONF", str(tmp_path / "registries.conf"))
        with pytest.raises(ImageNotBuilt):
            built(tmp_path / "store", f"FROM {host}/private")
        server.shutdown()
    assert heard
    assert f"Basic {login.decode()}" not in heard
