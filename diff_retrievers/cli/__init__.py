"""The `diff-retrievers` command. Heavy imports wait until the arguments are parsed."""

import io
import os
import sys
from collections.abc import Sequence
from urllib.parse import urlparse

from diff_retrievers.cli.arguments import parser
from diff_retrievers.extras import needs_extra


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 for success, 1 for a missed threshold, 2 for an error, 130 for Ctrl-C."""
    arguments = parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every terminal can show every document
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if arguments.command == "search":
            with needs_extra("local"):
                from diff_retrievers.cli.search import run

                return run(arguments)
        with needs_extra("eval"):
            from diff_retrievers.cli.evaluation import run

            return run(arguments)
    except KeyboardInterrupt:
        print("\nInterrupted. Run the same command again to go on.", file=sys.stderr, flush=True)
        os._exit(130)  # finished work is saved, and a model may be running in a thread
    except Exception as error:
        if os.environ.get("DIFF_RETRIEVERS_DEBUG"):
            raise
        print(f"error: {_message(error, vars(arguments))}", file=sys.stderr)
        return 2


def _message(error: Exception, arguments: dict[str, str]) -> str:
    from diff_retrievers.printable import printable

    ours = isinstance(error, ValueError | OSError | ImportError)
    message = str(error) if ours else f"{type(error).__name__}: {error}"
    if url := getattr(getattr(error, "request", None), "url", None):
        address = urlparse(str(url))  # httpx gives an object, requests a string
        message += f" (from {address.hostname}, path {address.path})"
    variables = [
        "OPENAI_API_KEY",
        *(v for name, v in arguments.items() if name.endswith("key_env") and v),
    ]
    for key in filter(None, map(os.environ.get, variables)):  # a server may quote the key
        message = message.replace(key, "[key]")
    return printable(message)
