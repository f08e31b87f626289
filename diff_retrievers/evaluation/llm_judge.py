"""An LLM as the judge, answering ragas's own prompts."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from semantic_text_splitter import TextSplitter

from diff_retrievers.cleaning import without_reasoning
from diff_retrievers.evaluation.judging import Case, JudgeError, Verdict
from diff_retrievers.failures import Cause, cause_of, summary
from diff_retrievers.models import LLM, Request, digest
from diff_retrievers.runtime import TASKS, in_thread

_TIMEOUT = 300
_WINDOW = TextSplitter(12_000, overlap=500)  # characters
# ragas's verdicts do not tell a contradiction from a lack of support.
_MARK = "CONTRADICTED"
_ASK_FOR_MARK = (
    f"Begin the reason with {_MARK} where the context says the opposite of a statement.\n"
)


class LLMJudge:
    name = "your LLM"
    at_once = 8

    def __init__(self, llm: LLM) -> None:
        self._llm = llm
        self.identity = digest("llm", llm.identity())

    def cost(self, cases: Sequence[Case]) -> str:
        return f"{sum(1 + len(_windows(case)) for case in cases):,} LLM calls"

    async def statements(self, case: Case, prompt: str) -> list[str]:
        statements = await self._ask(prompt)
        if not all(isinstance(statement, str) for statement in statements):
            raise JudgeError("bad JSON")
        return statements

    async def verdicts(
        self, case: Case, statements: list[str], prompt: Callable[[str], str]
    ) -> list[Verdict]:
        answers = [await self._ask(_ASK_FOR_MARK + prompt(window)) for window in _windows(case)]
        # ragas would score both of these faults as fully faithful.
        if any(len(rows) != len(statements) for rows in answers):
            raise JudgeError("not one verdict for each statement")
        if any(
            not isinstance(row, dict) or row.get("verdict") not in (0, 1)
            for rows in answers
            for row in rows
        ):
            raise JudgeError("a verdict other than 0 or 1")
        verdicts = []
        for statement, *rows in zip(statements, *answers, strict=True):
            supported = any(row["verdict"] for row in rows)
            marked = any(str(row.get("reason")).startswith(_MARK) for row in rows)
            verdicts.append(Verdict(statement, float(supported), marked and not supported))
        return verdicts

    async def _ask(self, prompt: str) -> list[Any]:
        # The sync method, since an async client may be bound to the app's own event loop.
        request = Request((("user", prompt),), timeout=_TIMEOUT)
        call = in_thread(lambda: self._llm.complete.blocking(request))
        await TASKS.wait([call], _TIMEOUT)
        if not call.done():
            raise JudgeError("timeout")
        if (error := call.exception()) and cause_of(error) in {Cause.OUTAGE, Cause.REFUSAL}:
            raise JudgeError(summary(error))
        text = without_reasoning("".join(call.result().texts[:1]))
        try:
            rows = json.loads(text[text.find("{") : text.rfind("}") + 1])["statements"]
        except (ValueError, KeyError):
            raise JudgeError("bad JSON") from None
        if not isinstance(rows, list):
            raise JudgeError("bad JSON")
        return rows


def _windows(case: Case) -> list[str]:
    return _WINDOW.chunks("\n".join(case.passages))
