import os
from functools import partial

import numpy as np
import pytest
from openai import OpenAI

from diff_retrievers.evaluation import faithfulness, rates
from diff_retrievers.evaluation.judging import Case, judge_all
from diff_retrievers.evaluation.llm_judge import LLMJudge
from diff_retrievers.evaluation.nli_judge import NLIJudge
from diff_retrievers.models import as_llm
from diff_retrievers.openai import openai_llm
from eval.frameworks import KEY, langchain_chat, llama_chat
from eval.loopback import Answer
from tests.doubles import Counted, embed, raising
from tests.evaluation.collection import COUNT, PASSAGES, QUERIES, dataset, write_recording
from tests.evaluation.scripted_judge import judge


def written(n):
    """A quarter each: faithful, contradicted, unsupported and off topic."""
    subject = QUERIES[f"q{n}"].removeprefix("what is ")
    kinds = [f"The {subject} is not so.", f"The {subject} is <b>new</b>.", "Cats purr at night."]
    return [[PASSAGES[f"d{n}"], *kinds][n % 4]]


TEXTS = {f"q{n}": written(n) for n in range(COUNT)}
CASE = Case("Which?", "One. Also: Two.", ("One.",))


@pytest.fixture
def run(tmp_path):
    defaults = {"out": tmp_path, "overwrite": True, "embeddings": embed, "hypotheticals": TEXTS}
    return lambda data=None, **given: faithfulness(data or dataset(), **defaults | given)


@pytest.mark.parametrize(
    "client",
    [langchain_chat, llama_chat, lambda url: openai_llm(OpenAI(base_url=url, api_key=KEY), "m")],
)
def test_an_llm_judges_through_ragas(run, client, server, tmp_path):
    server.script = lambda prompt: Answer(judge(prompt))
    results = run(judge=client(server.url))
    assert results["ragas_faithfulness"] == results["p_off_topic"]["judged"] == 0.25
    assert list(results["kinds"].values()) == [10, 10, 10, 10, 0]
    assert results["p"]["low"] <= results["p"]["estimate"] == 0.75 <= results["p"]["high"]
    assert results["retrieval"]["faithful"]["methods"]["diff-retriever"]["gain"] > 0
    assert results["verdict"]["answer"] == "no"
    assert "&lt;b&gt;new" in (tmp_path / "report.html").read_text("utf-8")
    assert os.environ["RAGAS_DO_NOT_TRACK"] == "true"
    calls = len(server.requests)
    assert run(judge=client(server.url)) == results
    assert len(server.requests) == calls


@pytest.mark.parametrize(
    ("llm", "failure"),
    [
        (partial(judge, spoil=lambda rows: rows[:1]), "not one verdict for each"),
        (
            partial(judge, spoil=lambda rows: [r | {"verdict": 2} for r in rows]),
            "other than 0 or 1",
        ),
        (lambda prompt: '{"statements": []}', "NaN"),
        (lambda prompt: '{"statements": ["cut sh', "bad JSON"),
        (raising(ConnectionError()), "ConnectionError"),
    ],
)
def test_a_judges_failure_is_neither_scored_nor_cached(llm, failure):
    counted = Counted(llm)
    for _ in range(2):
        counted.calls.clear()
        [judgement] = judge_all(LLMJudge(as_llm(counted)), [CASE])
        assert (judgement.ragas, judgement.probability) == (None, None)
        assert failure in judgement.failure
        assert counted.calls


def test_failures_are_counted_and_left_out(run):
    results = run(judge=lambda prompt: "?" if "is not so" in prompt else judge(prompt))
    assert (results["kinds"]["failed"], results["p"]["queries"]) == (10, 30)
    assert results["failures"]["bad JSON"] >= 10
    assert results["ragas_faithfulness"] == pytest.approx(1 / 3)


def test_a_judge_that_cannot_tell_gives_a_wide_interval(run):
    results = run(judge=partial(judge, spoil=lambda rows: [r | {"verdict": 1} for r in rows]))
    assert (results["p"]["low"], results["p"]["high"]) == (0, 1)
    assert "cannot tell" in results["verdict"]["detail"]


def test_labels_correct_a_strict_judge(run, tmp_path):
    correct = [[n % 4 in (0, 2)] for n in range(24)]
    results = run(judge=judge, hypotheticals=write_recording(tmp_path / "h.jsonl", TEXTS, correct))
    assert (results["p"]["method"], results["p"]["judged"]) == ("labels", 0.75)
    assert results["p"]["estimate"] == pytest.approx(0.5)


def test_without_labels_retrieved_passages_are_the_weaker_evidence(run):
    results = run(dataset(relevant={}), judge=judge)
    assert (results["evidence"], results["retrieval"]) == ("retrieved", None)
    assert "weaker evidence" in results["notes"][0]


@pytest.mark.parametrize("keyless", [True, False])
def test_the_end_of_a_long_passage_is_read(keyless):
    fact = "The bridge was opened by the mayor in 1932."
    passage = "The weather was mild that year. " * 1000 + fact
    texts = [fact, "The bridge was not opened until 1975."]
    cases = [Case("When was the bridge opened?", text, (passage,)) for text in texts]
    right, wrong = judge_all(NLIJudge() if keyless else LLMJudge(as_llm(judge)), cases)
    assert (right.ragas, wrong.ragas, wrong.verdicts[0].contradicted) == (1, 0, True)


def test_intervals_cover_the_true_rate():
    random, covered = np.random.default_rng(0), np.zeros(2)
    for _ in range(300):
        wrong = random.random(300) < 0.2
        flagged = random.random(300) < np.where(wrong, 0.9, 0.3)
        labels = np.where(np.arange(300) < 100, wrong, np.nan)
        controls = random.random((2, 60)) < [[0.9], [0.3]]
        found = rates.calibrated(flagged * 1.0, labels), rates.corrected(flagged, *controls)
        covered += [rate["low"] <= 0.2 <= rate["high"] for rate in found]
    assert (covered / 300 > 0.92).all()
