import os
import shutil

import pytest
from helpers import new_cohort


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = (
            "failed",
            f"CI runs every test, and this was skipped: {report.longrepr}",
        )
    return report


@pytest.fixture(autouse=True)
def no_real_endpoint(monkeypatch):
    for name in ("MODEL_BASE_URL", "MODEL_API_KEY", "MODEL_API"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("DOCKER_HOST", "unix:///nonexistent/docker.sock")  # Nor this machine's Docker engine.


@pytest.fixture(scope="session")
def graded_original(tmp_path_factory):
    return new_cohort(tmp_path_factory.mktemp("graded"), grade=True)


@pytest.fixture
def graded(graded_original, tmp_path):
    """A graded cohort of `helpers.SOLUTIONS`, free to change."""
    return shutil.copytree(graded_original, tmp_path / "spring")


@pytest.fixture(scope="module")
def playwright():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="module")
def browser(playwright):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    # Nothing but loopback resolves, so that not even the browser's own services reach out.
    rules = "MAP hiring.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
    offline = f"--host-resolver-rules={rules}"
    launched = playwright.chromium.launch(executable_path=chromium, args=[offline, "--disable-quic"])
    yield launched
    launched.close()
