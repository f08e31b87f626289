"""Finds the text, Markdown and PDF files in a folder and cuts them into chunks."""

import io
import logging
import os
from dataclasses import dataclass
from pathlib import Path

from semantic_text_splitter import MarkdownSplitter, TextSplitter

MAX_FILE_BYTES = 200 * 2**20
SUFFIXES = (".txt", ".text", ".rst", ".md", ".markdown", ".pdf")
_SIZE, _OVERLAP = 900, 120  # characters; a chunk fits MiniLM's 256 tokens


@dataclass(frozen=True)
class Chunk:
    text: str
    page: int | None = None


@dataclass(frozen=True)
class Listing:
    files: dict[str, Path]
    """By their path within the folder."""
    skipped: dict[str, str]
    """Why each of the others is left out. Hidden files and folders are not even named."""


def list_files(folder: Path) -> Listing:
    if not folder.is_dir():
        raise NotADirectoryError(f"{folder} is not a folder")
    listing = Listing({}, {})

    def name_of(path: Path) -> str:
        return os.fsencode(path.relative_to(folder).as_posix()).decode(errors="backslashreplace")

    def unlistable(error: OSError) -> None:
        listing.skipped[name_of(Path(error.filename))] = str(error.strerror)

    for parent, folders, names in os.walk(folder, onerror=unlistable):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        linked = [name for name in folders if Path(parent, name).is_symlink()]
        for path in (Path(parent, name) for name in sorted(names + linked) if name[0] != "."):
            if path.is_symlink():  # it could lead to a hidden file, or out of the folder
                listing.skipped[name_of(path)] = "a symbolic link"
            elif path.suffix.lower() not in SUFFIXES or not path.is_file():
                listing.skipped[name_of(path)] = "not text, Markdown or PDF"
            elif path.stat().st_size > MAX_FILE_BYTES:
                listing.skipped[name_of(path)] = f"larger than {MAX_FILE_BYTES >> 20} MB"
            else:
                listing.files[name_of(path)] = path
    return listing


def chunks_of(name: str, content: bytes) -> list[Chunk]:
    """Raises ValueError, with the cause, for a file that has no readable text."""
    suffix = Path(name).suffix.lower()
    kind = MarkdownSplitter if suffix in {".md", ".markdown"} else TextSplitter
    pages = _pdf_pages(content) if suffix == ".pdf" else {None: decoded(content)}
    splitter = kind(_SIZE, overlap=_OVERLAP)
    chunks = [Chunk(piece, page) for page, text in pages.items() for piece in splitter.chunks(text)]
    if not chunks:
        raise ValueError("no text; a scanned PDF needs OCR first" if suffix == ".pdf" else "empty")
    return chunks


def decoded(content: bytes, first_line: int = 1) -> str:
    """UTF-8 text with Unix line ends."""
    try:
        text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = first_line + content[: error.start].count(b"\n")
        raise ValueError(f"line {line} is not UTF-8; save the file as UTF-8") from None
    if "\0" in text:
        line = first_line + text[: text.index("\0")].count("\n")
        raise ValueError(f"line {line} has a NUL, as UTF-16 and binary files do; save it as UTF-8")
    return text


def _pdf_pages(content: bytes) -> dict[int | None, str]:
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.ERROR)
    try:
        pages = [page.extract_text() for page in PdfReader(io.BytesIO(content)).pages]
    except Exception as error:  # pypdf raises many kinds for a damaged or encrypted file
        raise ValueError(f"unreadable PDF: {error}") from error
    return {n: text.encode(errors="ignore").decode() for n, text in enumerate(pages, 1)}
