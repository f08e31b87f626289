"""Scores a text with ragas's Faithfulness, and refuses to score a judge's failure."""

import asyncio
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Protocol

from diff_retrievers.models import digest
from diff_retrievers.runtime import Call
from diff_retrievers.storage import Table, cache_folder
from diff_retrievers.terminal import note, progress

os.environ["RAGAS_DO_NOT_TRACK"] = "true"  # before the import; "1" does not work

from ragas.llms.base import InstructorBaseRagasLLM
from ragas.metrics.collections import Faithfulness


class JudgeError(Exception):
    """The judge's answer for one text cannot be used."""


@dataclass(frozen=True)
class Case:
    question: str
    text: str
    passages: tuple[str, ...]


@dataclass(frozen=True)
class Verdict:
    statement: str
    support: float
    """From 0 to 1. ragas counts the statement as supported from 0.5."""
    contradicted: bool = False


@dataclass(frozen=True)
class Judgement:
    ragas: float | None = None
    verdicts: list[Verdict] = field(default_factory=list)
    failure: str | None = None

    @property
    def probability(self) -> float | None:
        return None if self.failure else sum(v.support for v in self.verdicts) / len(self.verdicts)


class Judge(Protocol):
    name: str
    identity: str
    at_once: int

    def cost(self, cases: Sequence[Case]) -> str: ...

    async def statements(self, case: Case, prompt: str) -> list[str]:
        """`prompt` is ragas's request to split the text into statements."""

    async def verdicts(
        self, case: Case, statements: list[str], prompt: Callable[[str], str]
    ) -> list[Verdict]:
        """`prompt` gives ragas's request for verdicts against a context."""


def judge_all(judge: Judge, cases: Sequence[Case]) -> list[Judgement]:
    """Verdicts are saved as they arrive. Failures are not, so the next run asks again."""
    table = Table(cache_folder() / "verdicts.sqlite")
    keys = {case: digest(judge.identity, case.question, case.text, case.passages) for case in cases}
    saved = zip(keys, table.mget(list(keys.values())), strict=True)
    judged = {case: _loaded(value) for case, value in saved if value}
    todo = [case for case in keys if case not in judged]
    note(f"Judging: {len(todo):,} texts, {judge.cost(todo)}; {len(judged):,} are already judged.")

    async def work(advance: Callable[[int], None]) -> None:
        while todo:
            case = todo.pop()
            judged[case] = judgement = await _judge_one(judge, case)
            if not judgement.failure:
                table.mset([(keys[case], json.dumps(asdict(judgement)).encode())])
            advance(1)

    async def work_together() -> None:
        with progress("Judging", len(todo)) as advance:
            await asyncio.gather(*(work(advance) for _ in range(judge.at_once)))

    try:
        Call[None].of(work_together).blocking()
    finally:
        todo.clear()
    return [judged[case] for case in cases]


async def _judge_one(judge: Judge, case: Case) -> Judgement:
    bridge = _Bridge(judge, case)
    try:
        result = await bridge.metric.ascore(case.question, case.text, list(case.passages))
    except JudgeError as error:
        return Judgement(failure=str(error))
    return Judgement(float(result.value), bridge.verdicts)


class _Bridge(InstructorBaseRagasLLM):  # type: ignore[misc]
    """ragas's extension point, for one case."""

    def __init__(self, judge: Judge, case: Case) -> None:
        self._judge, self._case = judge, case
        self._statements: list[str] = []
        self.verdicts: list[Verdict] = []
        self.metric = Faithfulness(llm=self)

    def generate(self, prompt: str, response_model: Any) -> Any:
        return asyncio.run(self.agenerate(prompt, response_model))

    async def agenerate(self, prompt: str, response_model: Any) -> Any:
        if response_model is self.metric.statement_generator_prompt.output_model:
            self._statements = await self._judge.statements(self._case, prompt)
            if not self._statements:
                raise JudgeError("no statements, which ragas scores as NaN")
            return response_model(statements=self._statements)
        self.verdicts = await self._judge.verdicts(self._case, self._statements, self._prompt)
        if not all(0 <= verdict.support <= 1 for verdict in self.verdicts):
            raise JudgeError("NaN")
        rows = [
            {"statement": v.statement, "reason": "", "verdict": int(v.support >= 0.5)}
            for v in self.verdicts
        ]
        return response_model(statements=rows)

    def _prompt(self, context: str) -> str:
        prompt = self.metric.nli_statement_prompt
        return str(
            prompt.to_string(prompt.input_model(context=context, statements=self._statements))
        )


def _loaded(value: bytes) -> Judgement:
    record = json.loads(value)
    return Judgement(record["ragas"], [Verdict(**verdict) for verdict in record["verdicts"]])
