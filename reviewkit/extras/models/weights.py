"""Pretrained models, fetched once and laid out so that the usual libraries load them offline by name."""

import shutil
from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

from reviewkit.errors import PacketError, log
from reviewkit.files import write_atomic
from reviewkit.sandbox.sandbox import Sandbox

_FOLDER = "pretrained-models"
# A repository often has the same weights again for other frameworks.
_NEVER_LOADED = ["*.h5", "*.ot", "*.msgpack", "*.tflite", "openvino/*", "coreml/*", ".gitattributes"]
_BESIDE_SAFETENSORS = ["pytorch_model*.bin", "onnx/model_*.onnx"]  # fastembed loads onnx/model.onnx.
_CACHES = ("HF_HUB_CACHE", "SENTENCE_TRANSFORMERS_HOME", "FASTEMBED_CACHE_PATH", "LLAMA_INDEX_CACHE_DIR")


def fetch_weights(models: Iterable[str], packages: Path) -> None:
    """Copy each `owner/name` or `owner/name@revision` among the packages, whose pin then covers it."""
    from huggingface_hub import HfApi, hf_hub_download  # It is slow to import, and runs do not need it.

    for model in models:
        name, _, asked = model.partition("@")
        root = packages / _FOLDER / f"models--{name.replace('/', '--')}"
        try:
            found = HfApi().model_info(name, revision=asked or None)
            revision = str(found.sha)
            for file in _wanted([each.rfilename for each in found.siblings or ()]):
                (copy := root / "snapshots" / revision / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(hf_hub_download(name, file, revision=revision), copy)
        except Exception as error:  # Its releases raise the errors of three HTTP libraries.
            said = str(error).strip().partition("\n")[0][:200].rstrip(".")
            raise PacketError(
                f"The model {model} could not be fetched: {said}.",
                "Check its name under `models` in packet.toml, the network and, for a gated model, HF_TOKEN.",
            ) from None
        write_atomic(root / "refs/main", revision)
        log.info("Pinned %s at revision %s.", name, revision)


def with_weights(sandbox: Sandbox, packages: Path) -> Sandbox:
    folder = packages.absolute() / _FOLDER
    variables = dict.fromkeys(_CACHES, str(folder)) | {"HF_HUB_OFFLINE": "1"}
    return replace(sandbox, shown=(*sandbox.shown, folder), variables={**sandbox.variables, **variables})


def _wanted(files: list[str]) -> list[str]:
    has_safetensors = any(file.endswith(".safetensors") for file in files)
    left_out = _NEVER_LOADED + _BESIDE_SAFETENSORS * has_safetensors
    return [file for file in files if not any(fnmatch(file, pattern) for pattern in left_out)]
