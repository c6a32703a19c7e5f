"""Servers as their commands start them, a real proxy in front of them, and pages in Chromium."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from urllib.parse import urlsplit

import pytest
import websocket
from helpers import FIXED_HIDDEN_INPUT, command, markers, processes_with, wait_until, write
from playwright.sync_api import expect

import reviewkit as rk

HOSTILE = "</scRIPt ><b>x"
NOTE = "A note for the team"
PATIENCE = 120_000
PUBLIC_HOST = "hiring.test"  # The browser fixture resolves it to loopback.

NGINX = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {{
    listen 127.0.0.1:{outer} ssl;
    ssl_certificate cert.pem; ssl_certificate_key key.pem;
    location /team/spring/ {{
      proxy_pass http://127.0.0.1:{inner};
      proxy_http_version 1.1;
      proxy_set_header Host {host};
      proxy_set_header Upgrade $http_upgrade;
      proxy_set_header Connection upgrade;
      proxy_buffering off;
    }}
  }}
}}
"""

expect.set_options(timeout=PATIENCE)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def proxy(folder, host="$http_host"):
    """nginx with TLS and a path prefix. Gives the flags of the server behind it."""
    outer, inner = free_port(), free_port()
    write(folder, {"nginx.conf": NGINX.format(outer=outer, inner=inner, host=host)})
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
    certify = f"openssl req -x509 {key} -subj /CN={PUBLIC_HOST}"
    subprocess.run(certify.split(), cwd=folder, check=True, capture_output=True)
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "These tests need nginx."
    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
        try:
            wait_until(lambda: listens(outer))
            yield "--port", inner, "--public-url", f"https://{PUBLIC_HOST}:{outer}/team/spring"
        finally:
            nginx.terminate()


def kernels(tmp_path):
    return processes_with(str(tmp_path / "private"))


@contextlib.contextmanager
def serving(tmp_path, *words, people=1, stop=signal.SIGTERM):
    """Start a server for a user with a broken kernel of their own. Gives each link, by name."""
    kernel = {"argv": ["false"], "display_name": "Broken", "language": "python"}
    home = write(tmp_path / "home", {".local/share/jupyter/kernels/python3/kernel.json": json.dumps(kernel)})
    private = write(tmp_path / "private", {})
    env = os.environ | {"HOME": str(home), "TMPDIR": str(private), "PATH": os.defpath}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command(*words), env=env, **pipes) as server:
        try:
            lines = [server.stdout.readline().strip().rpartition(" ") for _ in range(people)]
            links = {name: link for name, _, link in lines}
            assert all(link.startswith("http") for link in links.values()), server.stderr.read()
            yield links
            assert not any(processes_with(token(link)) for link in links.values())
        finally:
            server.send_signal(stop)
            rest, errors = server.communicate(timeout=120)
    assert (server.returncode, rest) == (0, "") and "Traceback" not in errors
    assert not kernels(tmp_path) and not list(private.glob("reviewkit-server-*"))


def token(link):
    return link.partition("token=")[2]


class Visit:
    """A page in a browser session of its own, and everything that it asked for or was sent.

    Given a context in place of the browser, it is one more tab of that.
    """

    def __init__(self, browser, address, cohort, **options):
        self.cohort, self.host = cohort, urlsplit(address).hostname
        self.urls, self.frames, self.answered, self.bodies = [], [], [], []
        options = {"viewport": {"width": 1400, "height": 1100}, "ignore_https_errors": True} | options
        self.page = browser.new_page(**options) if hasattr(browser, "new_context") else browser.new_page()
        self.page.set_default_timeout(PATIENCE)
        self.page.on("request", lambda request: self.urls.append(request.url))
        self.page.on("requestfinished", lambda request: self.answered.append(request))
        self.page.on("websocket", self._listen)
        self.page.goto(address)
        self.screen = self.page.locator(".rk-screen")

    def _listen(self, socket):
        self.urls.append(socket.url)
        socket.on("framereceived", lambda frame: self.frames.append(frame))

    @property
    def kernel(self):
        return re.findall(r"/api/kernels/([\w-]+)/channels", " ".join(self.urls))[-1]

    def received(self):
        """All that has reached the browser, as text, by where it came."""
        while self.answered:
            request = self.answered.pop()
            # The page keeps asking after its kernel, and a navigation takes the last answer with it.
            is_poll = re.search(r"/api/kernels/[\w-]+$", request.url)
            is_data = request.resource_type in ("document", "fetch", "xhr") and not is_poll
            if is_data and (response := request.response()) and response.status == 200:
                self.bodies.append(response.body())
        seen = {"page": [self.page.content()], "frame": self.frames, "response": self.bodies}
        return {
            place: "\n".join(
                each if isinstance(each, str) else each.decode(errors="replace") for each in parts
            )
            for place, parts in seen.items()
        }

    def was_sent(self, text):
        return any(text in each for each in self.received().values())

    def leaks(self):
        """Where a hidden value has been seen."""
        seal = rk.Seal([*markers(self.cohort), FIXED_HIDDEN_INPUT])
        return {place for place, text in self.received().items() if seal.find(text)}

    def assert_private_and_inert(self):
        assert self.frames and self.leaks() == set()
        hosts = {urlsplit(url).hostname for url in self.urls if not url.startswith(("data:", "blob:"))}
        assert hosts == {self.host}
        assert self.page.locator("b", has_text=re.compile(r"^x", re.IGNORECASE)).count() == 0

    def reload(self):
        self.received()  # The bodies go with the page.
        self.page.reload()

    def button(self, name):
        return self.screen.get_by_role("button", name=name, exact=True).first

    def click(self, name):
        self.button(name).click()

    def box(self, placeholder):
        return self.screen.get_by_placeholder(placeholder, exact=True)

    def tab(self, title, then):
        self.screen.get_by_role("tab", name=title).click()
        self.sees(then)

    def sees(self, text):
        expect(self.screen.get_by_text(text).filter(visible=True).first).to_be_visible()

    def choose(self, label):
        self.screen.get_by_role("radio", name=label).first.check()

    def answered_all(self):
        expect(self.screen).to_have_attribute("aria-busy", "false")

    def go_to(self, candidate, then="Your review of"):
        self.answered_all()
        self.screen.get_by_label("Candidate", exact=True).select_option(candidate)
        self.sees(f"{then} {candidate}")


@contextlib.contextmanager
def firefox(profile):
    """Gives a function that sends a WebDriver BiDi command. Playwright cannot drive Debian's build."""
    program, port = shutil.which("firefox-esr") or pytest.skip("firefox-esr is not on PATH"), free_port()
    # Every address but loopback goes to a proxy that is not there, so the browser's own services stay in.
    proxy = {"type": 1, "socks": "127.0.0.1", "socks_port": free_port(), "socks_remote_dns": True}
    settings = (f'user_pref("network.proxy.{name}", {json.dumps(value)});' for name, value in proxy.items())
    write(profile, {"user.js": "\n".join(settings)})
    argv = [program, "--headless", "--profile", profile, f"--remote-debugging-port={port}"]

    def ask(method, **params):
        line.send(json.dumps({"id": 1, "method": method, "params": params}))
        answer = json.loads(line.recv())
        assert answer["type"] == "success", answer
        return answer["result"]

    with subprocess.Popen(argv, env=os.environ | {"HOME": str(profile)}) as browser:
        try:
            wait_until(lambda: (profile / "WebDriverBiDiServer.json").exists(), PATIENCE / 1000)
            line = websocket.create_connection(
                f"ws://127.0.0.1:{port}/session", 300, suppress_origin=True, http_no_proxy=["127.0.0.1"]
            )
            with contextlib.closing(line):
                ask("session.new", capabilities={})
                yield ask
        finally:
            browser.terminate()


class FirefoxTab:
    def __init__(self, ask, address):
        self.ask, self.id = ask, ask("browsingContext.create", type="tab")["context"]
        ask("browsingContext.navigate", context=self.id, url=address, wait="interactive")
        self.sees("Your review of")

    def evaluate(self, code):
        done = self.ask("script.evaluate", expression=code, target={"context": self.id}, awaitPromise=False)
        return done["result"].get("value")

    def sees(self, text):
        shown = "document.querySelector('.rk-ready[aria-busy=false]')?.innerText"
        wait_until(lambda: time.sleep(0.2) or text in (self.evaluate(shown) or ""), PATIENCE / 1000)

    def go_to(self, candidate):
        change = "dispatchEvent(new Event('change'))"
        self.evaluate(
            f"Object.assign(document.querySelector('[data-do=go]'), {{value: '{candidate}'}}).{change}"
        )
        self.sees(f"Your review of {candidate}")

    def mark_and_save(self, digit, then):
        control = "\ue009"
        keys = [("keyDown", digit), ("keyUp", digit), ("keyDown", control), ("keyDown", "s")]
        actions = [{"type": kind, "value": key} for kind, key in (*keys, ("keyUp", "s"), ("keyUp", control))]
        self.ask("browsingContext.activate", context=self.id)
        self.ask(
            "input.performActions", context=self.id, actions=[{"type": "key", "id": "k", "actions": actions}]
        )
        self.sees(then)


class OpenNotebook:
    """The notebook that JupyterLab has in front, once its kernel is ready."""

    def __init__(self, page, path):
        self.page, self.node = page, page.locator(".jp-NotebookPanel:visible")
        front = "jupyterapp.shell.currentWidget"
        page.wait_for_function(f"(path) => {front}?.context?.path === path", arg=path)
        page.wait_for_function(f"{front}.sessionContext.session?.kernel?.status === 'idle'")

    def cell(self, code):
        return self.node.locator(".jp-CodeCell", has=self.page.locator(".cm-content", has_text=code)).first

    def run_all(self):
        self.page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")

    def rewrite(self, old, new):
        """Replace the code of a cell, and run it."""
        self.cell(old).locator(".cm-content").click()
        self.page.keyboard.press("Control+a")
        self.page.keyboard.insert_text(new)
        self.page.keyboard.press("Control+Enter")
        return self.cell(new)
