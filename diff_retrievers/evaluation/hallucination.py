"""`faithfulness`: measures the hallucination rate p on real hypotheticals."""

import os
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from diff_retrievers.evaluation import report, tally, topics
from diff_retrievers.evaluation.apps import app_llm
from diff_retrievers.evaluation.bench import Bench
from diff_retrievers.evaluation.comparison import describe
from diff_retrievers.evaluation.datasets import Dataset, PathLike
from diff_retrievers.evaluation.output import Results, finish, output_folder
from diff_retrievers.evaluation.sentences import sentences
from diff_retrievers.evaluation.setup import prepare
from diff_retrievers.evaluation.verdicts import faithfulness_verdict

if TYPE_CHECKING:
    from diff_retrievers.evaluation.judging import Judge, Judgement

_CONTROLS = 60
_RETRIEVED = 3
Evidence = Sequence[Sequence[str]]
"""For each query, the passages that its hypotheticals are judged against."""


def faithfulness(
    dataset: Dataset | PathLike | None,
    *,
    out: PathLike,
    judge: Any = None,
    overwrite: bool = False,
    **setup: Any,
) -> Results:
    """Judge each hypothetical against its query's passages, and estimate p and `p_off_topic`.

    `judge` is an LLM, or an NLI model's name or folder. The other arguments are `evaluate`'s.
    """
    with output_folder(out, overwrite) as folder:
        chosen = _judge(judge)
        bench, recording = prepare(dataset, folder, needs_labels=False, **setup)
        bench, evidence, basis = _with_evidence(bench)
        trust, strays = topics.assess(bench, evidence)
        # What is on topic for a neighbour is off topic here, which makes it a control.
        swapped = bench.swapped([row for row, flags in enumerate(strays) if not flags.all()])
        caught = [bool(flags.all()) for flags in topics.assess(swapped, evidence)[1] if len(flags)]
        judgements, controls = _judged(chosen, bench, swapped, evidence)
        items = []
        for row, (id_, texts) in enumerate(zip(bench.ids, bench.feedback, strict=True)):
            labels = recording.correct.get(id_, [None] * len(texts))
            facts = judgements[row], strays[row].tolist(), trust[row].tolist(), labels
            items.append(list(map(tally.Item, texts, *facts)))

        results = {
            "kind": "faithfulness",
            **describe(bench),
            "judge": chosen.name,
            "evidence": basis,
            **tally.summary(items, controls),
            **tally.hallucination_rates(items, controls),
            "p_off_topic": tally.off_topic_rate([bool(flags.all()) for flags in strays], caught),
            "retrieval": tally.retrieval(bench, items)
            if bench.dataset.gold(bench.ids[0])
            else None,
            "per_query": [
                {"query_id": id_, "query": query, "hypotheticals": [item.as_json() for item in row]}
                for id_, query, row in zip(bench.ids, bench.queries, items, strict=True)
            ],
        }
        results["verdict"] = faithfulness_verdict(results)
        return finish(folder, results, report.faithfulness(results))


def _judge(judge: Any) -> "Judge":
    """Imported late, since ragas and torch take seconds."""
    if judge is None or isinstance(judge, str | os.PathLike):
        from diff_retrievers.evaluation.nli_judge import DEFAULT_JUDGE, NLIJudge

        return NLIJudge(str(judge or DEFAULT_JUDGE))
    from diff_retrievers.evaluation.llm_judge import LLMJudge

    return LLMJudge(app_llm(judge))


def _with_evidence(bench: Bench) -> tuple[Bench, Evidence, str]:
    """The queries that have both hypotheticals and passages to judge them against."""
    data = bench.dataset
    if data.passages and data.gold(bench.ids[0]):
        basis, texts = "gold", defaultdict(list)
        for id_, text in data.passages:
            texts[id_].append(text)
        found = [
            [text for id_ in sorted(data.gold(query)) for text in texts[id_]] for query in bench.ids
        ]
    else:
        basis = "retrieved"
        found = [
            [hit.text for hit in hits] for hits in bench.search(bench.query_vectors, _RETRIEVED)
        ]
        data.warn(
            f"Without gold passages, texts are judged against the bare query's top {_RETRIEVED} "
            "hits. That is weaker evidence: those hits may themselves be wrong."
        )
    found = [[text for text in passages if sentences(text)] for passages in found]
    rows = [row for row, passages in enumerate(found) if passages and bench.feedback[row]]
    if not rows:
        raise ValueError("no query has both a hypothetical and a passage to judge it against")
    if len(rows) < len(found):
        data.warn(
            f"{len(found) - len(rows):,} queries lack hypotheticals or passages and are not judged."
        )
    return bench.subset(rows), [found[row] for row in rows], basis


def _judged(
    judge: "Judge", bench: Bench, swapped: Bench, evidence: Evidence
) -> tuple[list[list["Judgement"]], tally.Controls]:
    """Each query's judgements, and those of texts known to be unfaithful and faithful."""
    from diff_retrievers.evaluation.judging import Case, judge_all

    sample = np.random.default_rng(0).permutation(len(bench.ids))[:_CONTROLS].tolist()
    groups = [
        *([(row, text) for text in texts] for row, texts in enumerate(bench.feedback)),
        [(row, text) for row in sample for text in swapped.feedback[row][:1]],
        [(row, max(sentences(evidence[row][0]), key=len)) for row in sample],
    ]
    cases = [
        Case(bench.queries[row], text, tuple(evidence[row])) for g in groups for row, text in g
    ]
    results = iter(judge_all(judge, cases))
    *judgements, neighbours, extracts = ([next(results) for _ in group] for group in groups)
    return judgements, {"neighbours": neighbours, "extracts": extracts}
