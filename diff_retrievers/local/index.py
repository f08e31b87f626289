"""A folder's chunks in an embedded Chroma, kept in step with its files."""

import hashlib
import heapq
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import chromadb
import numpy as np
from chromadb.config import Settings
from chromadb.errors import InternalError
from filelock import FileLock

from diff_retrievers.chroma import chroma_search
from diff_retrievers.documents import Chunk, chunks_of, list_files
from diff_retrievers.encoder import Encoder
from diff_retrievers.models import Embedder, digest
from diff_retrievers.retriever import Hit
from diff_retrievers.storage import Table, cache_folder
from diff_retrievers.terminal import note, progress
from diff_retrievers.vectors import Array, dot, unit

_BATCH, _PAGE = 256, 512  # chunks written, and read, at a time
# Chroma's graph can leave a chunk unreachable, and many chunks where some are identical. So we
# search exactly while that takes about a second, and beyond in a denser graph than its default.
_EXACT_UP_TO = 20_000
_GRAPH: Any = {"space": "cosine", "max_neighbors": 48, "ef_construction": 200, "ef_search": 500}
_WRITING = "writing"
Record = dict[str, Any]


@contextmanager
def open_index(folder: Path, embedder: Embedder) -> Iterator["FolderIndex"]:
    """Each embedder has an index of its own. One process at a time may use it, as Chroma needs."""
    encoder = Encoder(embedder)
    home = cache_folder() / "indexes" / digest(str(folder.resolve()), encoder.identity)[:24]
    manifest = Table(home / "files.sqlite")
    lock = FileLock(home / "lock")
    try:
        lock.acquire(blocking=False)
    except TimeoutError:
        note("Waiting for another run on this folder.")
        lock.acquire()
    try:
        if (home / _WRITING).exists():
            note("The last run stopped in mid-write. Rebuilding the index from its saved vectors.")
            manifest.mdelete(manifest.items())
            with suppress(FileNotFoundError):
                shutil.rmtree(home / "chroma")
        with _writing(home):
            client = chromadb.PersistentClient(
                home / "chroma", Settings(anonymized_telemetry=False)
            )
            collection = client.get_or_create_collection(
                "chunks", configuration={"hnsw": _GRAPH}, embedding_function=None
            )
        with client:  # type: ignore[attr-defined]
            yield FolderIndex(folder, encoder, collection, manifest, home)
    finally:
        lock.release()


@contextmanager
def _writing(home: Path) -> Iterator[None]:
    """Chroma rewrites its graph in place, so a write that never ends leaves a mark of damage."""
    (home / _WRITING).touch()
    try:
        yield
    except InternalError as error:  # its message hides the usual cause, a full disk
        free = shutil.disk_usage(home).free >> 20
        raise OSError(f"could not write the index in {home} ({free:,} MB free): {error}") from error
    (home / _WRITING).unlink()


class FolderIndex:
    def __init__(
        self,
        folder: Path,
        encoder: Encoder,
        collection: chromadb.Collection,
        manifest: Table,
        home: Path,
    ) -> None:
        self._folder, self._encoder, self._home = folder, encoder, home
        self._collection, self._manifest = collection, manifest

    def __len__(self) -> int:
        return self._collection.count()

    def search(self, vector: list[float], k: int) -> list[Hit]:
        """The nearest chunks, scored by cosine distance."""
        if len(self) > _EXACT_UP_TO:
            return chroma_search(self._collection)(vector, k)
        return heapq.nsmallest(k, self._scored(unit(np.array(vector))), lambda hit: hit.score or 0)

    def update(self) -> dict[str, str]:
        """Embed new and changed files and forget deleted ones. Returns why files were skipped."""
        listing = list_files(self._folder)
        records = {name: json.loads(value) for name, value in self._manifest.items().items()}
        self._forget([name for name in records if name not in listing.files])
        stamps = {name: _stamp(path) for name, path in listing.files.items()}
        stale = [name for name in stamps if records.get(name, {}).get("stamp") != stamps[name]]
        batch: dict[str, list[Chunk]] = {}
        with progress("Indexing files", len(stale)) as advance:
            for name in stale:
                old = records.get(name, {})
                records[name], chunks = _read(listing.files[name], stamps[name], old)
                if chunks is None:
                    self._record({name: records[name]})
                else:
                    batch[name] = chunks
                if name == stale[-1] or len(batch) + sum(map(len, batch.values())) >= _BATCH:
                    self._replace(batch, records)
                    batch = {}
                advance(1)
        problems = {name: records[name].get("problem") for name in listing.files}
        return listing.skipped | {name: why for name, why in problems.items() if why}

    def _scored(self, query: Array) -> Iterator[Hit]:
        """Every chunk, a page at a time to spare memory."""
        for start in range(0, len(self), _PAGE):
            page: Any = self._collection.get(
                limit=_PAGE, offset=start, include=["embeddings", "documents", "metadatas"]
            )
            distances = 1 - dot(unit(page["embeddings"]), query)
            yield from map(
                Hit, page["documents"], page["ids"], distances.tolist(), page["metadatas"]
            )

    def _replace(self, files: dict[str, list[Chunk]], records: dict[str, Record]) -> None:
        rows = [
            (name, i, chunk) for name, chunks in files.items() for i, chunk in enumerate(chunks)
        ]
        self._drop_chunks(list(files))
        for start in range(0, len(rows), _BATCH):
            part = rows[start : start + _BATCH]
            texts = [chunk.text for _, _, chunk in part]
            ids = [f"{name}#{number}" for name, number, _ in part]
            sources: Any = [{"source": name, "page": chunk.page or 0} for name, _, chunk in part]
            vectors = self._encoder.documents(texts)
            with _writing(self._home):
                self._collection.upsert(ids, vectors, sources, texts)
        self._record({name: records[name] for name in files})

    def _forget(self, names: list[str]) -> None:
        self._drop_chunks(names)
        self._manifest.mdelete(names)

    def _drop_chunks(self, names: list[str]) -> None:
        # A blank record comes first, so that a run killed after this point redoes these files.
        self._record({name: {} for name in names})
        for start in range(0, len(names), _BATCH):
            where: Any = {"source": {"$in": names[start : start + _BATCH]}}
            with _writing(self._home):
                self._collection.delete(where=where)

    def _record(self, records: dict[str, Record]) -> None:
        self._manifest.mset((name, json.dumps(record).encode()) for name, record in records.items())


def _stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _read(path: Path, stamp: list[int], old: Record) -> tuple[Record, list[Chunk] | None]:
    """The file's new record and its chunks, which are None if its content is as it was."""
    record: Record = {"stamp": stamp}
    try:
        content = path.read_bytes()
        record["sha256"] = hashlib.sha256(content).hexdigest()
        if record["sha256"] == old.get("sha256"):
            return old | record, None
        return record, chunks_of(path.name, content)
    except OSError as error:
        return {"problem": error.strerror}, []
    except ValueError as error:
        return record | {"problem": str(error)}, []
