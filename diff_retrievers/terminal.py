"""Notes and progress bars on stderr."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from diff_retrievers.printable import printable


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def note(text: str) -> None:
    console(stderr=True).print(printable(text), soft_wrap=True)


@contextmanager
def progress(task: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar. Without a terminal, each tenth gets a line."""
    screen = console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal) as bar:
        row = bar.add_task(task, total=total)

        def advance(steps: int) -> None:
            before = int(bar.tasks[0].completed)
            bar.advance(row, steps)
            if not screen.is_terminal and (before + steps) * 10 // total > before * 10 // total:
                note(f"{task}: {before + steps:,} of {total:,}")

        yield advance
