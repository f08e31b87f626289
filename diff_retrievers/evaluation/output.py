"""The folder that a run writes to."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from diff_retrievers.evaluation.datasets import PathLike
from diff_retrievers.evaluation.methods import METHODS
from diff_retrievers.storage import FORMAT_VERSION

Results = dict[str, Any]
"""What results.json holds; docs/evaluation.md and docs/faithfulness.md list the keys."""


@contextmanager
def output_folder(out: PathLike, overwrite: bool) -> Iterator[Path]:
    folder = Path(out).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except TimeoutError:
        raise FileExistsError(f"another run is writing to {folder}") from None
    try:
        if (folder / "results.json").exists() and not overwrite:
            raise FileExistsError(
                f"{folder} holds an earlier run's results; choose another folder, "
                "or pass --overwrite (in Python, overwrite=True)"
            )
        yield folder
    finally:
        lock.release()


def write(path: Path, text: str) -> None:
    """All or nothing, even if the disk fills up."""
    path.parent.mkdir(exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    draft.write_text(text, "utf-8", errors="replace")
    draft.replace(path)


def finish(
    folder: Path, results: Mapping[str, Any], report: str, runs: Mapping[str, str] = {}
) -> Results:
    """`runs` are TREC runs by method."""
    for name, run in runs.items():
        write(folder / "runs" / f"{name}.trec", run)
    for name in METHODS.keys() - runs.keys():  # or they would pass for this experiment's
        (folder / "runs" / f"{name}.trec").unlink(missing_ok=True)
    results = {"format": FORMAT_VERSION, **results}
    write(folder / "report.html", report)
    # Last, because its presence marks a finished run.
    write(folder / "results.json", json.dumps(results, indent=1, allow_nan=False))
    return dict(results)
