"""Names the extra that a missing dependency belongs to."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if "diff-retrievers[" in str(error):  # an inner import already named its own extra
            raise
        raise ModuleNotFoundError(
            f"{error}. It comes with the {extra!r} extra: install 'diff-retrievers[{extra}]'",
            name=error.name,
        ) from error
