import io
import os
import subprocess
import sys
from dataclasses import replace

import pytest
from matplotlib.figure import Figure
from pypdf import PdfWriter

from diff_retrievers import documents
from diff_retrievers.local.index import open_index
from diff_retrievers.models import as_embedder
from tests.doubles import QUERY, TOPICS, Counted, embed


def update(folder, function=embed):
    """What was embedded, what the index then holds, and what was skipped."""
    counted = Counted(function)
    with open_index(folder, as_embedder(counted)) as index:
        counted.calls.clear()
        skipped = index.update()
        hits = index.search(embed(["x"])[0], 10_000)
    embedded = sorted(text for (texts,) in counted.calls for text in texts)
    return embedded, {hit.metadata["source"]: hit.text for hit in hits}, skipped


def test_only_changed_files_are_embedded_and_deleted_ones_forgotten(tmp_path):
    for name in "abcd":
        (tmp_path / f"{name}.txt").write_text(f"text {name}")
    assert len(update(tmp_path)[0]) == 4
    before = (tmp_path / "a.txt").stat()
    (tmp_path / "a.txt").write_text("text z")
    os.utime(tmp_path / "a.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    (tmp_path / "b.txt").unlink()
    (tmp_path / "c.txt").touch()
    (tmp_path / "d.txt").write_text("")
    held = {"a.txt": "text z", "c.txt": "text c"}
    assert update(tmp_path) == (["text z"], held, {"d.txt": "empty"})
    assert update(tmp_path) == ([], held, {"d.txt": "empty"})


def test_repeated_boilerplate_hides_no_file(tmp_path):
    texts = {f"{n}.txt": f"text {n} {n * 7} {n * 13}" for n in range(0, 900, 3)}
    texts = {f"{n}.txt": f"text footer {n % 3}" for n in range(900)} | texts
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    assert update(tmp_path)[1] == texts


def test_a_large_index_gives_the_same_hits_from_the_graph(tmp_path, monkeypatch):
    for number, text in enumerate(TOPICS):
        (tmp_path / f"{number}.txt").write_text(text)
    with open_index(tmp_path, as_embedder(embed)) as index:
        index.update()
        exact = index.search(embed([QUERY])[0], 3)
        monkeypatch.setattr("diff_retrievers.local.index._EXACT_UP_TO", 1)
        approximate = index.search(embed([QUERY])[0], 3)
    assert len(exact) == 3
    assert approximate == [replace(hit, score=pytest.approx(hit.score, abs=1e-5)) for hit in exact]


def test_another_embedder_under_the_same_name_gets_its_own_index(tmp_path):
    (tmp_path / "a.txt").write_text("text")
    update(tmp_path)
    assert update(tmp_path, lambda texts: [v[::-1] for v in embed(texts)])[0] == ["text"]
    assert update(tmp_path)[0] == []


def test_files_as_people_save_them(tmp_path, monkeypatch):
    monkeypatch.setattr(documents, "MAX_FILE_BYTES", 100_000)
    figure, scan, blank = Figure(), PdfWriter(), io.BytesIO()
    figure.text(0, 0.5, "Printed words")
    figure.savefig(tmp_path / "paper.PDF", format="pdf")
    scan.add_blank_page(100, 100)
    scan.write(blank)
    files = {
        "é ü/my notes.md": "\ufeffOne\r\ntwo".encode(),
        ".env": b"KEY=secret",
        ".git/config.txt": b"hidden",
        "latin.txt": "fine\ncafé".encode("latin-1"),
        "wide.txt": "text".encode("utf-16"),
        "scan.pdf": blank.getvalue(),
        "broken.pdf": b"%PDF-1.4",
        "photo.jpg": b"",
        "huge.txt": b"x" * 100_001,
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    (tmp_path / "link.txt").symlink_to(tmp_path / ".env")
    _, held, skipped = update(tmp_path)
    assert held == {"é ü/my notes.md": "One\ntwo", "paper.PDF": "Printed words"}
    causes = {
        "latin.txt": "line 2 is not UTF-8",
        "wide.txt": "not UTF-8",
        "scan.pdf": "OCR",
        "broken.pdf": "unreadable PDF",
        "photo.jpg": "not text",
        "huge.txt": "larger than",
        "link.txt": "symbolic link",
    }
    assert skipped.keys() == causes.keys()
    assert all(cause in skipped[name] for name, cause in causes.items())


@pytest.fixture
def indexer(tmp_path):
    """Starts a process that indexes 600 files, after running the given lines."""
    for n in range(600):
        (tmp_path / f"{n}.txt").write_text(f"text {n} {n * 7} {n * 13} {n * 29} {n * 53}")
    program = """if True:
        import chromadb, os, pathlib, sys
        from tests.doubles import Counted, embed
        from diff_retrievers.local.index import open_index
        from diff_retrievers.models import as_embedder
        from diff_retrievers.storage import cache_folder
        function, upsert = embed, chromadb.Collection.upsert
        {}
        counted = Counted(function)
        with open_index(pathlib.Path(sys.argv[1]), as_embedder(counted)) as index:
            counted.calls.clear()
            index.update()
    """
    return lambda lines="": subprocess.Popen(
        [sys.executable, "-c", program.format(lines), tmp_path]
    )


KILLED_WHILE_EMBEDDING = """
        function = lambda texts: os._exit(9) if len(counted.calls) == 3 else embed(texts)
"""
KILLED_IN_MID_WRITE = """
        def tear(*arguments):
            upsert(*arguments)
            if len(counted.calls) == 2:
                for path in cache_folder().glob("indexes/*/chroma/**/*.*"):
                    os.truncate(path, path.stat().st_size // 2)
                os._exit(9)
        chromadb.Collection.upsert = tear
"""


@pytest.mark.parametrize(
    "kill", [KILLED_WHILE_EMBEDDING, KILLED_IN_MID_WRITE], ids=["embed", "write"]
)
def test_a_kill_loses_nothing_that_was_finished(kill, tmp_path, indexer, capsys):
    assert indexer(kill).wait() == 9
    embedded, held, _ = update(tmp_path)
    assert (len(embedded), len(held)) == (600 - 2 * 128, 600)
    assert ("Rebuilding" in capsys.readouterr().err) == (kill == KILLED_IN_MID_WRITE)


def test_two_runs_at_once_leave_a_whole_index(tmp_path, indexer):
    assert [process.wait() for process in [indexer(), indexer()]] == [0, 0]
    embedded, held, _ = update(tmp_path)
    assert (embedded, len(held)) == ([], 600)
