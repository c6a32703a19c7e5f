"""Install reviewkit in a clean environment outside the checkout, and use it as a stranger would.

python .ci/check_install.py WHEEL_OR_URL [DEMO_OPTION...]
"""

import os
import re
import subprocess
import sys
import tempfile
import urllib.request
import venv
from pathlib import Path

requirement, *demo_options = sys.argv[1:]
lock = Path(__file__).resolve().parent.parent / "requirements.lock"

with tempfile.TemporaryDirectory() as folder:
    home = Path(folder)
    venv.create(home / "env", with_pip=True, symlinks=True)
    pip = [home / "env/bin/python", "-m", "pip", "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, "--constraint", lock, requirement], check=True)

    # No conda, no activated environment and no registered kernel.
    place = {"cwd": home, "env": {"HOME": folder, "PATH": os.defpath}}
    reviewkit = home / "env/bin/reviewkit"
    subprocess.run([reviewkit, "demo", "demo", *demo_options], check=True, **place)
    cohort = min(home.glob("demo/*/cohort.toml")).parent
    assert "Ranking" in (cohort / "reports/index.html").read_text()

    for command in ("lab", "panel"):
        argv = [reviewkit, command, cohort, "--no-browser"]
        with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, **place) as server:
            try:
                lines = (re.search(r"http://\S+", line) for line in server.stdout)
                address = next(filter(None, lines))[0]
                browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor())
                page = browser.open(address, timeout=120).read().decode()
            finally:
                server.terminate()
        assert "jupyter-config-data" in page
        print(f"reviewkit {command} answers.")
