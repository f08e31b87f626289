"""Finds a BEIR dataset: in a folder, in a zip, or by name."""

import zipfile
from pathlib import Path

import pooch

from diff_retrievers.evaluation.tables import File
from diff_retrievers.storage import cache_folder
from diff_retrievers.terminal import note

MAX_DATASET_BYTES = 16 * 2**30
URL = "https://public.ukp.informatik.tu-darmstadt.de/thakur/BEIR/datasets/{name}.zip"
MD5 = {  # as BEIR publishes them
    "arguana": "8ad3e3c2a5867cdced806d6503f29b99",
    "fiqa": "17918ed23cd04fb15047f73e6c3bd9d9",
    "nfcorpus": "a89dba18a62ef92f7d323ec890a0d38d",
    "nq": "d4d3d2e48787a744b6f6e691ff534307",
    "quora": "18fb154900ba42a600f84b839c173167",
    "scidocs": "38121350fc3a4d2f48850f6aff52e4a9",
    "scifact": "5f7d1de60b170fc8027bb7898e2efca1",
    "trec-covid": "ce62140cb23feb9becf6270d0d1fe6d1",
    "webis-touche2020": "46f650ba5a527fc69e0a6521c5a23563",
}


def download(name: str) -> Path:
    folder, url = cache_folder() / "datasets", URL.format(name=name)
    if not (folder / f"{name}.zip").exists():
        note(f"Downloading {url}")
    pooch.get_logger().setLevel("WARNING")
    return Path(pooch.retrieve(url, f"md5:{MD5[name]}", f"{name}.zip", folder))


def beir_root(path: Path) -> File | None:
    """The folder that holds corpus.jsonl. A zip is read in place, so it can write nowhere."""
    if path.suffix.lower() != ".zip" or path.is_dir():
        return path if (path / "corpus.jsonl").is_file() else None
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile as error:
        raise ValueError(f"{path}: {error}") from None
    check_size(path, sum(member.file_size for member in archive.infolist()))
    corpora = [name for name in archive.namelist() if Path(name).name == "corpus.jsonl"]
    if len(corpora) != 1:
        raise ValueError(f"{path} must hold one corpus.jsonl, and holds {len(corpora)}")
    return zipfile.Path(archive, corpora[0].removesuffix("corpus.jsonl"))


def check_size(path: object, size: int) -> None:
    if size > MAX_DATASET_BYTES:
        raise ValueError(f"{path} holds {size >> 30} GB; the limit is {MAX_DATASET_BYTES >> 30} GB")
