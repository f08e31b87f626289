"""A model's files, and its converted copy in the cache folder."""

import json
import shutil
from pathlib import Path
from typing import Any

from filelock import FileLock

from diff_retrievers.models import digest
from diff_retrievers.storage import FORMAT_VERSION, cache_folder


def settings(folder: Path, name: str) -> dict[str, Any]:
    """One of the model's JSON files; empty if it has none of that name."""
    path = folder / name
    return dict(json.loads(path.read_text("utf-8"))) if path.exists() else {}


def weights_identity(folder: Path) -> str:
    files = sorted(folder.glob("model*.safetensors"))
    if not files:
        raise ValueError(f"{folder} holds no model.safetensors")
    return digest([(str(f.resolve()), f.stat().st_size, f.stat().st_mtime_ns) for f in files])


def converted(folder: Path, architecture: str, quantization: str | None) -> str:
    """The folder of the converted model."""
    config = settings(folder, "config.json")
    if config.get("model_type") != architecture or config.get("rope_scaling"):
        raise ValueError(
            f"{folder} is not a plain {architecture} model, the kind that runs here; "
            "serve other models through an OpenAI-compatible server"
        )
    key = digest(FORMAT_VERSION, weights_identity(folder), quantization)[:24]
    target = cache_folder() / "models" / key
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():
            from diff_retrievers.local.convert import convert  # slow to import beside torch

            draft = target.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            convert(folder, config, quantization, draft)
            draft.rename(target)
    return str(target)
