"""Finds a model's files, in a folder or by its Hugging Face name."""

import os
from pathlib import Path

_FILES = ["*.json", "model*.safetensors"]
_NEEDED = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]


def model_folder(model: str | os.PathLike[str]) -> Path:
    """A model that was downloaded before is used without asking the network."""
    if Path(model).expanduser().is_dir():
        return Path(model).expanduser().resolve()
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    name = os.fspath(model)
    try:
        cached = [try_to_load_from_cache(name, file) for file in _NEEDED]
        if all(isinstance(path, str) for path in cached):
            return Path(str(cached[0])).parent
        return Path(snapshot_download(name, allow_patterns=_FILES, ignore_patterns="onnx/*"))
    except Exception as error:
        raise OSError(
            f"{name!r} is no folder, and could not be fetched from Hugging Face: "
            f"{type(error).__name__}: {str(error).splitlines()[0]}"
        ) from error
