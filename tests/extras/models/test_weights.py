"""Pretrained models, from a hub on loopback into every run."""

from hashlib import sha256

import pytest
from helpers import MANIFEST, cli, new_packet, rows, write
from scripted import serving

import reviewkit as rk
from reviewkit import Endpoint, Reply

REVISION = "1" * 40
FILES = {"config.json": "{}", "model.safetensors": "upper", "pytorch_model.bin": "the same again"}
LOADS = """
import os, pathlib

root = pathlib.Path(os.environ["HF_HUB_CACHE"], "models--owner--tiny")
weights = root / "snapshots" / (root / "refs/main").read_text() / "model.safetensors"

def shout(text):
    assert os.environ["HF_HUB_OFFLINE"] == "1"
    try:
        weights.write_text("lower")
    except OSError:
        return getattr(text, weights.read_text())()
"""


def hub(request):
    if request.path.startswith("/api/models/owner/tiny"):
        return Reply({"id": "owner/tiny", "sha": REVISION, "siblings": [{"rfilename": it} for it in FILES]})
    name = request.path.removeprefix(f"/owner/tiny/resolve/{REVISION}/")
    if name not in FILES:
        return Reply({"error": "not found"}, 404)
    return Reply(
        FILES[name], headers={"x-repo-commit": REVISION, "etag": f'"{sha256(name.encode()).hexdigest()}"'}
    )


def init(root, model, code=0):
    manifest = "format = 3\n" + MANIFEST.replace("[runtime]", f'[runtime]\nmodels = ["{model}"]')
    with serving(Endpoint(hub)) as endpoint:
        env = {"HF_ENDPOINT": endpoint.url, "HF_HOME": str(root / "cache"), "HF_HUB_DISABLE_XET": "1"}
        return cli(
            "init", root / "spring", "--packet", new_packet(root / "packet", manifest), env=env, code=code
        )


def test_weights_are_fetched_once_pinned_and_read_only(tmp_path):
    assert REVISION in init(tmp_path, "owner/tiny").stderr
    cohort = tmp_path / "spring"
    rk.add(cohort, [write(tmp_path / "loads", {"solution.py": LOADS})])
    rk.grade(cohort)
    assert rows(cohort)["loads"]["score"] == 7
    assert any(b"owner/tiny" in data for data in rk.Cohort(cohort).handout.values())
    assert not list(cohort.rglob("pytorch_model.bin"))

    [weights] = cohort.rglob("model.safetensors")
    weights.chmod(0o644)
    weights.write_text("lower")
    with pytest.raises(rk.PinError, match="packages/"):
        rk.grade(cohort, force=True)


def test_a_model_that_cannot_be_fetched_starts_no_cohort(tmp_path):
    said = init(tmp_path, "owner/missing", code=2).stderr
    assert "owner/missing could not be fetched" in said and not (tmp_path / "spring").exists()
