"""Documents, questions and labels, from a BEIR dataset or the user's own files."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from diff_retrievers.documents import chunks_of, list_files
from diff_retrievers.evaluation import beir
from diff_retrievers.evaluation.tables import File, Row, delimited_rows, lines_of, read_rows
from diff_retrievers.options import check_query
from diff_retrievers.terminal import note

PathLike = str | os.PathLike[str]

_DOCUMENT_ID = ("corpusid", "docid", "documentid")
_DOCUMENTS = {
    "id": ("id", *_DOCUMENT_ID),
    "title": ("title",),
    "text": ("text", "content", "contents", "body"),
}
_QUESTIONS = {
    "id": ("id", "queryid", "questionid", "qid"),
    "question": ("question", "query", "text"),
    "relevant": (
        "relevant",
        "relevantfiles",
        "relevantfile",
        "relevantids",
        "relevantdocs",
        "files",
        "file",
        "source",
        *_DOCUMENT_ID,
    ),
    "type": ("type", "querytype", "category"),
}
_LABELS = {
    "query": ("queryid", "qid"),
    "document": _DOCUMENT_ID,
    "score": ("score", "relevance", "rel"),
}


@dataclass
class Dataset:
    queries: dict[str, str]
    """Text by query id."""
    passages: list[tuple[str, str]] = field(default_factory=list, repr=False)
    """(document id, text). The chunks of one file share its id. Empty if a store holds them."""
    relevant: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each query id, the grade of each judged document."""
    types: dict[str, str] = field(default_factory=dict)
    name: str = "your data"
    notes: list[str] = field(default_factory=list)
    """What a reader of the results must know."""

    def gold(self, query_id: str) -> set[str]:
        return {
            document for document, grade in self.relevant.get(query_id, {}).items() if grade > 0
        }

    def warn(self, text: str) -> None:
        self.notes.append(text)
        note(text)


def load_dataset(
    source: PathLike | None, questions: PathLike | None = None, *, split: str = "test"
) -> Dataset:
    """`source` is a BEIR folder, zip or name, a folder of documents, or a table of them.

    It may be None where the documents are in the user's own store.
    """
    if not all(isinstance(path, str | os.PathLike | None) for path in (source, questions)):
        raise TypeError("documents and questions are paths; give data in memory as a Dataset")
    dataset = Dataset({})
    root = None
    if source is not None:
        path = Path(source).expanduser()
        dataset.name = path.resolve().stem
        if not path.exists():
            if str(source) not in beir.MD5:
                raise FileNotFoundError(
                    f"{source} is no file or folder, nor one of {', '.join(beir.MD5)}"
                )
            path = beir.download(str(source))
        root = beir.beir_root(path)
        if root is None and path.is_dir():
            _read_folder(dataset, path)
        else:
            _read_documents(dataset, root / "corpus.jsonl" if root else path)
        if not dataset.passages:
            raise ValueError(f"{source} holds no readable documents")
    known = {id_ for id_, _ in dataset.passages}
    if questions is not None:
        _read_questions(dataset, Path(questions).expanduser(), known)
    elif root:
        _read_questions(dataset, root / "queries.jsonl", known)
        if (root / "qrels").exists() or split != "test":
            _read_labels(dataset, root / "qrels" / f"{split}.tsv", known)
    return dataset


def _read_folder(dataset: Dataset, folder: Path) -> None:
    listing = list_files(folder)
    for name, path in listing.files.items():
        try:
            chunks = chunks_of(name, path.read_bytes())
            dataset.passages += [(_as_path(name), chunk.text) for chunk in chunks]
        except (OSError, ValueError) as error:
            listing.skipped[name] = getattr(error, "strerror", None) or str(error)
    for name, cause in listing.skipped.items():
        dataset.warn(f"Skipped {name}: {cause}.")


def _read_documents(dataset: Dataset, file: File) -> None:
    if isinstance(file, Path):
        beir.check_size(file, file.stat().st_size)
    seen: set[str] = set()
    for row in read_rows(file, _DOCUMENTS, ["id", "text"]):
        if (id_ := row.text("id")) in seen:
            raise row.error(f"duplicate document id {id_!r}")
        if "text" not in row.values:
            raise row.error("text is missing")
        seen.add(id_)
        text = f"{row.text('title', required=False)} {row.text('text', required=False)}"
        dataset.passages.append((id_, text.strip()))


def _read_questions(dataset: Dataset, file: File, known: Collection[str]) -> None:
    ids_by_text: dict[str, str] = {}
    for row in read_rows(file, _QUESTIONS, ["question"]):
        text = row.text("question")
        try:
            check_query(text)
        except ValueError as error:
            raise row.error(str(error)) from None
        # A question may take several rows, one for each relevant document.
        numbered = ids_by_text.setdefault(text, str(len(ids_by_text) + 1))
        id_ = row.text("id") if "id" in row.values else numbered
        if dataset.queries.setdefault(id_, text) != text:
            raise row.error(f"duplicate question id {id_!r}")
        for document in _relevant(row, known):
            dataset.relevant.setdefault(id_, {})[document] = 1
        if kind := row.text("type", required=False):
            dataset.types[id_] = kind
    if not dataset.queries:
        raise ValueError(f"{file} holds no questions")


def _relevant(row: Row, known: Collection[str]) -> Iterator[str]:
    listed = row.values.get("relevant")
    if isinstance(listed, list):
        names = [Row(row.file, row.line, {"relevant": item}).text("relevant") for item in listed]
    else:
        cell = row.text("relevant", required=False)
        names = [cell] if _as_path(cell) in known else re.split(r"[;|\n]", cell)
    for name in filter(None, map(str.strip, names)):
        name = _as_path(name) if known and name not in known else name
        if known and name not in known:
            raise row.error(
                f"unknown document {name!r}. Unless it was skipped, give its id or its path within "
                "the folder, and separate several with ; or |"
            )
        yield name


def _as_path(name: str) -> str:
    """One spelling for a path, however Windows or macOS wrote it."""
    return unicodedata.normalize("NFC", str(PurePosixPath(name.replace("\\", "/"))))


def _read_labels(dataset: Dataset, file: File, known: Collection[str]) -> None:
    rows = delimited_rows(file, _LABELS, ["query", "document"]) or _headless_labels(file)
    count, missing = 0, []
    for row in rows:
        query, document = row.text("query"), row.text("document")
        score = row.text("score") if "score" in row.values else "1"
        if not (grade := re.fullmatch(r"([-+]?\d{1,3})([.,]0*)?([eE][-+]?0+)?", score)):
            raise row.error(f"the score {score!r} is not a whole number")
        if query not in dataset.queries:
            raise row.error(f"unknown query {query!r}")
        if document not in known:
            missing.append(row.error(f"unknown document {document!r}"))
        judged = dataset.relevant.setdefault(query, {})
        if judged.setdefault(document, int(grade[1])) != int(grade[1]):
            raise row.error(f"query {query!r} and document {document!r} already have another score")
        count += 1
    if not count:
        raise ValueError(f"{file} holds no labels")
    # A few such labels are a known flaw of published collections, such as ArguAna.
    if len(missing) > count / 100:
        raise missing[0]
    if missing:
        dataset.warn(
            f"{len(missing)} labels name unknown documents and count as misses. First: {missing[0]}"
        )


def _headless_labels(file: File) -> Iterator[Row]:
    """`query document score`, or TREC's `query iteration document score`."""
    for number, line in enumerate(lines_of(file), 1):
        separator = next((mark for mark in "\t;," if mark in line.strip()), None)
        cells = [cell.strip(' "\n') for cell in line.split(separator) if cell.strip()]
        if len(cells) in {3, 4}:
            yield Row(file, number, dict(zip(_LABELS, [cells[0], *cells[-2:]], strict=True)))
        elif cells:
            raise Row(file, number, {}).error("expected a query id, a document id and a score")
