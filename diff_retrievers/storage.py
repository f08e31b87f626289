"""A key-value table in SQLite, whose transactions survive a kill and concurrent writers."""

import os
import sqlite3
import threading
import weakref
from collections.abc import Iterable, Sequence
from pathlib import Path

import platformdirs

FORMAT_VERSION = 1


def cache_folder() -> Path:
    """Where indexes, vectors and converted models are kept."""
    return Path(
        os.environ.get("DIFF_RETRIEVERS_CACHE") or platformdirs.user_cache_dir("diff-retrievers")
    )


def check_format(found: object, what: object) -> None:
    if found != FORMAT_VERSION:
        raise ValueError(
            f"{what} has format version {found}, and this release reads {FORMAT_VERSION}; "
            "upgrade diff-retrievers"
        )


class Table:
    """Bytes by key, in a file or in memory. Beyond `max_entries` the oldest writes are dropped."""

    def __init__(self, path: Path | None = None, max_entries: int | None = None) -> None:
        if path:
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._max_entries = max_entries
        self._lock = threading.Lock()
        self._db = sqlite3.connect(path or ":memory:", timeout=30, check_same_thread=False)
        weakref.finalize(self, self._db.close)
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            check_format(
                self._db.execute("PRAGMA user_version").fetchone()[0] or FORMAT_VERSION, path
            )
            self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            self._db.execute(
                "CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB)"
            )

    def mget(self, keys: Sequence[str]) -> list[bytes | None]:
        select = "SELECT value FROM entries WHERE key = ?"
        with self._lock, self._db:
            self._db.execute("BEGIN")
            rows = [self._db.execute(select, (key,)).fetchone() for key in keys]
        return [row and row[0] for row in rows]

    def mset(self, pairs: Iterable[tuple[str, bytes]]) -> None:
        with self._lock, self._db:
            self._db.executemany("REPLACE INTO entries VALUES (?, ?)", pairs)
            if self._max_entries:
                self._db.execute(
                    "DELETE FROM entries WHERE rowid <= (SELECT max(rowid) FROM entries) - ?",
                    (self._max_entries,),
                )

    def mdelete(self, keys: Iterable[str]) -> None:
        with self._lock, self._db:
            self._db.executemany("DELETE FROM entries WHERE key = ?", [(key,) for key in keys])

    def items(self) -> dict[str, bytes]:
        with self._lock:
            return dict(self._db.execute("SELECT key, value FROM entries"))
