"""The keyless judge: a small NLI model, seconded by the passages' words."""

import asyncio
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

from diff_retrievers.evaluation.judging import Case, Verdict
from diff_retrievers.evaluation.sentences import sentences
from diff_retrievers.extras import needs_extra
from diff_retrievers.hub import model_folder
from diff_retrievers.local.files import weights_identity
from diff_retrievers.models import digest
from diff_retrievers.words import term, words

with needs_extra("judge"):
    import torch
    import transformers

DEFAULT_JUDGE = "cross-encoder/nli-deberta-v3-xsmall"
_BATCH = 16
_TOPIC_WORDS = (
    8  # of a passage's start, usually its title, repeated so that pronouns have a subject
)
Pair = tuple[str, str]


class NLIJudge:
    at_once = 128

    def __init__(self, model: str = DEFAULT_JUDGE) -> None:
        self.name, self._folder = model, model_folder(model)
        self.identity = digest("nli", weights_identity(self._folder))
        self._waiting: dict[Pair, list[float]] = {}

    def cost(self, cases: Sequence[Case]) -> str:
        return (
            f"{sum(len(sentences(case.text)) for case in cases):,} statements for the local model"
        )

    async def statements(self, case: Case, prompt: str) -> list[str]:
        return sentences(case.text)

    async def verdicts(
        self, case: Case, statements: list[str], prompt: Callable[[str], str]
    ) -> list[Verdict]:
        windows = {
            window: _terms(window) for passage in case.passages for window in _windows(passage)
        }
        known, asked = set().union(*windows.values()), _terms(case.question)

        def nearest(statement: str) -> str:
            wanted = _terms(statement)
            return max(windows, key=lambda window: len(windows[window] & wanted), default="")

        verdicts = []
        inferences = await self._infer(
            [(nearest(statement), statement) for statement in statements]
        )
        for statement, (entailed, contradicted) in zip(statements, inferences, strict=True):
            # What a statement adds to the question is its answer, so look for that in the passages.
            added = _terms(statement) - asked
            grounded = (len(added & known) + 0.25) / (len(added) + 1)
            support = ((1 + entailed - contradicted) / 2 + grounded) / 2
            verdicts.append(Verdict(statement, support, contradicted > 0.5 > support))
        return verdicts

    async def _infer(self, pairs: list[Pair]) -> list[list[float]]:
        """P(entailment) and P(contradiction), computed in batches with the other waiting cases."""
        answers = [self._waiting.setdefault(pair, []) for pair in pairs]
        await asyncio.sleep(0)
        waiting, self._waiting = self._waiting, {}
        by_length = sorted(waiting, key=lambda pair: len(pair[0]) + len(pair[1]))
        for start in range(0, len(by_length), _BATCH):
            batch = by_length[start : start + _BATCH]
            for pair, probabilities in zip(batch, self._model(batch), strict=True):
                waiting[pair].extend(probabilities)
        return answers

    @cached_property
    def _model(self) -> Callable[[list[Pair]], Any]:
        transformers.logging.disable_progress_bar()
        tokenizer = transformers.AutoTokenizer.from_pretrained(self._folder)
        model = transformers.AutoModelForSequenceClassification.from_pretrained(self._folder).eval()
        labels = {label.lower(): index for index, label in model.config.id2label.items()}
        if not {"entailment", "contradiction"} <= labels.keys():
            raise ValueError(f"{self.name} is no NLI model: its labels are {list(labels)}")

        def run(pairs: list[Pair]) -> Any:
            inputs = tokenizer(
                *map(list, zip(*pairs, strict=True)), padding=True, return_tensors="pt"
            )
            with torch.inference_mode():
                probabilities = model(**inputs).logits.softmax(dim=1)
            return probabilities[:, [labels["entailment"], labels["contradiction"]]].tolist()

        return run


def _windows(passage: str) -> list[str]:
    """Every two consecutive sentences, so that no part of a long passage goes unread."""
    parts = sentences(passage)
    topic = " ".join(passage.split()[:_TOPIC_WORDS])[:80]
    later = [f"{topic} ... {first} {second}" for first, second in pairwise(parts[1:])]
    return [" ".join(parts[:2]), *later]


def _terms(text: str) -> set[int]:
    return set(map(term, words(text))) - {0}
