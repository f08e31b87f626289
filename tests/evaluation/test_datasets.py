import hashlib
import http.server
import shutil
import threading
import zipfile
from functools import partial

import pytest

from diff_retrievers.evaluation import beir, load_dataset
from diff_retrievers.evaluation.recording import read_recording
from tests.evaluation.collection import write_lines

QRELS = "query-id\tcorpus-id\tscore\n1\t007\t2\n2\t7\t1\n"
RELEVANT = {"1": {"007": 2}, "2": {"7": 1}}


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "my dätä"
    (root / "qrels").mkdir(parents=True)
    documents = [{"_id": "007", "title": "Bond", "text": "A spy."}, {"_id": 7, "text": "Seven."}]
    write_lines(root / "corpus.jsonl", documents)
    write_lines(root / "queries.jsonl", [{"_id": 1, "text": "Who?"}, {"_id": "2", "text": "Café?"}])
    (root / "qrels/test.tsv").write_text(QRELS)
    return root


@pytest.mark.parametrize(
    "content",
    [
        QRELS,
        "\ufeff" + QRELS.replace("\n", "\r\n"),
        "My labels;;\n\n Query-ID ; Corpus_Id;SCORE\n1;007;2,0\n;;\n2; 7 ;1",
        "1 0 007 2\n2 Q0  7 1\n",
        "1\t007\t2\n\n2\t7\t1\n",
        "1,007,2\n2,7,1\n",
    ],
)
def test_labels_as_people_save_them(folder, content):
    (folder / "qrels/test.tsv").write_bytes(content.encode())
    data = load_dataset(folder)
    assert (data.relevant, data.passages) == (RELEVANT, [("007", "Bond A spy."), ("7", "Seven.")])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.csv", 'question,relevant\n"Who, me?",007\nCafé?,7;007\n'),
        (
            "q.CSV",
            '\ufeffQuestions\r\n\r\n Question ;RELEVANT \r\nWho, me?;007\r\nCafé?;"7;007"\r\n',
        ),
        ("q.tsv", "query\tdoc_id\nWho, me?\t007\nCafé?\t7\n\t\nCafé?\t007"),
        (
            "q.jsonl",
            '\ufeff{"Question": "Who, me?", "relevant": "007"}\r\n\r\n'
            '{"question": "Café?", "relevant": [7, "007"]}',
        ),
    ],
)
def test_questions_as_people_save_them(folder, name, content):
    (folder / name).write_bytes(content.encode())
    data = load_dataset(folder, folder / name)
    assert data.queries == {"1": "Who, me?", "2": "Café?"}
    assert data.relevant == {"1": {"007": 1}, "2": {"7": 1, "007": 1}}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("qrels/test.tsv", QRELS + "3\t7\t1", "line 4: unknown query '3'"),
        ("qrels/test.tsv", QRELS + "1\t07\t1", "line 4: unknown document '07'"),
        ("qrels/test.tsv", QRELS + "2\t7\t0", "line 4: .* another score"),
        ("qrels/test.tsv", QRELS + "1\t7\t0.5", "line 4: the score '0.5'"),
        ("qrels/test.tsv", "", "holds no labels"),
        ("q.csv", "question,relevant\nW\0h\0o\0,7", "line 2 has a NUL"),
        ("corpus.jsonl", '{"_id": 7, "text": "a"}\n' * 2, "line 2: duplicate document id"),
        ("corpus.jsonl", '{"_id": 7, "text": "a"}\n{"_id"', "line 2: not one JSON object"),
        ("queries.jsonl", '{"_id": 1, "text": "a"}\n{"_id": 1, "text": "b"}', "line 2: duplicate"),
        ("q.csv", "question,relevant\nCaf\udce9?,7", "line 2 is not UTF-8"),
        ("q.csv", "question,relevant\nWho, me?,7", "line 2: more cells"),
        ("q.csv", 'question,relevant\n"Who?,7\nMe?,7', "line 2: unbalanced quotes"),
        ("q.csv", "question,relevant\nWho?,8", "line 2: unknown document '8'"),
        ("q.csv", "Who?,7", "line 1: found no header"),
    ],
)
def test_errors_name_the_file_the_line_and_the_cause(folder, name, content, cause):
    (folder / name).write_bytes(content.encode(errors="surrogateescape"))
    with pytest.raises(ValueError, match=f"{name}.*{cause}"):
        load_dataset(folder, folder / name if name == "q.csv" else None)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"query": "Whom?"}, "recorded for another text"),
        ({"query_id": "9"}, "unknown query"),
        ({"query_id": 2, "query": "Café?"}, "duplicate query id"),
        ({"texts": "one"}, "list of strings"),
        ({"correct": [True, False]}, "one true, false or null for each"),
    ],
)
def test_hypotheticals_that_do_not_fit_are_refused(folder, change, cause):
    rows = [{"query_id": 2, "query": "Cafe\u0301? ", "texts": ["a"]}]
    rows.append({"query_id": "1", "query": "Who?", "texts": ["a"]} | change)
    with pytest.raises(ValueError, match=f"line 2: .*{cause}"):
        read_recording(write_lines(folder / "h.jsonl", rows), load_dataset(folder))


def test_hypotheticals_without_an_id_are_matched_by_their_query(folder):
    file = write_lines(folder / "h.jsonl", [{"query": "Café?", "texts": ["a"]}])
    assert read_recording(file, load_dataset(folder)).texts == {"2": ["a"]}


def test_labels_name_files_however_the_path_is_spelt(tmp_path):
    (tmp_path / "notes/sub").mkdir(parents=True)
    (tmp_path / "notes/sub/cafe\u0301 a.md").write_text("Text")
    (tmp_path / "q.csv").write_text("question,file\nWho?,.\\sub\\café a.md", "utf-8")
    assert load_dataset(tmp_path / "notes", tmp_path / "q.csv").gold("1") == {"sub/café a.md"}


def test_a_zip_is_read_in_place_and_within_a_limit(folder, tmp_path, monkeypatch):
    archive = shutil.make_archive(tmp_path / "tiny", "zip", tmp_path, folder.name)
    with zipfile.ZipFile(archive, "a") as opened:
        opened.writestr("../escaped.txt", "x" * 10_000)
    assert load_dataset(archive).relevant == RELEVANT
    assert not list(tmp_path.parent.rglob("escaped.txt"))
    monkeypatch.setattr(beir, "MAX_DATASET_BYTES", 9_999)
    with pytest.raises(ValueError, match="the limit is"):
        load_dataset(archive)


def test_a_name_is_downloaded_once_and_checked(folder, tmp_path, monkeypatch):
    shutil.make_archive(tmp_path / "tiny", "zip", tmp_path, folder.name)
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(beir, "URL", f"http://127.0.0.1:{server.server_port}/{{name}}.zip")
        monkeypatch.setitem(beir.MD5, "tiny", "0" * 32)
        with pytest.raises(ValueError, match="MD5"):
            load_dataset("tiny")
        beir.MD5["tiny"] = hashlib.md5((tmp_path / "tiny.zip").read_bytes()).hexdigest()
        load_dataset("tiny")
        server.shutdown()
    assert load_dataset("tiny").relevant == RELEVANT
