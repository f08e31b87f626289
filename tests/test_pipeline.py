import math
import threading

import numpy as np
import pytest

from diff_retrievers import baselines, fuse
from diff_retrievers.prompts import GENRES
from tests.doubles import MODES, QUERY, Counted, either, embed, raising, retriever, search, write

PAPER = {"guard": False, "rescore": False}


@pytest.mark.parametrize("mode", MODES)
async def test_without_guard_and_rescoring_it_is_the_papers_diff(mode):
    embedder, store = Counted(embed), Counted(search)
    record = await either(mode, retriever(embed=embedder, search=store, **PAPER), "explain", QUERY)
    expected = fuse(embed([QUERY])[0], embed(record.hypotheticals))
    assert embedder.calls == [([QUERY],), (record.hypotheticals,)]
    assert store.calls == [(pytest.approx(expected.vector), 4)]
    assert record.results == search(record.vector, 4)
    assert len(record.hypotheticals) == 5
    assert record.weights == pytest.approx(expected.weights)
    assert (record.angle, record.confidence) == pytest.approx((expected.angle, expected.confidence))
    assert record.timings.keys() == {"generate", "embed", "fuse", "search", "total"}


@pytest.mark.parametrize("mode", MODES)
async def test_samples_and_the_querys_embedding_run_at_the_same_time(mode):
    together = threading.Barrier(6, timeout=10)

    def meeting(function):
        return lambda argument: (together.wait(), function(argument))[1]

    found = retriever(meeting(write), embed_query=meeting(lambda text: embed([text])[0]))
    assert (await either(mode, found, "explain", QUERY)).fallback is None


@pytest.mark.parametrize("mode", MODES)
async def test_async_functions_serve_both_kinds_of_caller(mode):
    def later(function):
        async def call(*arguments, **keywords):
            return function(*arguments, **keywords)

        return call

    found = retriever(later(write), embed=later(embed), search=later(search))
    hits = await either(mode, found, "retrieve", QUERY, 3, tenant="b")
    assert hits == retriever().retrieve(QUERY, 3, tenant="b")
    assert [hit.metadata["tenant"] for hit in hits] == ["b"] * 3


def test_the_fused_vector_has_the_length_of_the_querys():
    record = retriever(embed=lambda texts: np.array(embed(texts)) * 7).explain(QUERY)
    assert np.linalg.norm(record.vector) == pytest.approx(7)
    assert record.angle > 0.1


@pytest.mark.parametrize("query", ["", " \n"])
def test_an_empty_query_costs_no_llm_call(query):
    llm = Counted()
    assert len(retriever(llm).retrieve(query)) == 4
    assert not llm.calls


def test_every_genre_source_and_sample_has_a_prompt_of_its_own():
    llm = Counted()
    choices = [{"prompt": genre} for genre in GENRES]
    for options in [*choices, {"feedback": "query2doc"}, {"feedback": "cot"}]:
        retriever(llm, n_hypotheticals=20, wait_for_all=True, **options).retrieve(QUERY)
    assert len(set(llm.calls)) == 20 * (len(GENRES) + 2)
    assert all(QUERY in prompt for (prompt,) in llm.calls)


@pytest.mark.parametrize("prompt", ["web", "Describe {topic} in {{JSON}}", "{0}!".format])
def test_braces_in_a_query_stay_text(prompt):
    llm, query = Counted(), "what is {x} or {0.__class__} {{"
    retriever(llm, prompt=prompt, n_hypotheticals=1).retrieve(query)
    assert query in llm.calls[0][0]


def test_prf_feeds_back_filtered_documents_under_the_papers_cap():
    found = retriever(None, feedback="prf", regularization=0.01, **PAPER)
    record = found.explain(QUERY, tenant="a")
    assert record.hypotheticals == [hit.text for hit in search(embed([QUERY])[0], 5, "a")]
    assert record.angle == pytest.approx(record.confidence * math.pi / 12)


def test_another_fusion_method_is_used_as_given():
    record = retriever(fusion=baselines.hyde_langchain, **PAPER).explain(QUERY)
    assert record.vector == pytest.approx(embed(record.hypotheticals)[0])


def test_on_explain_gets_the_record():
    records = []
    hits = retriever(on_explain=records.append).retrieve(QUERY)
    assert [record.results for record in records] == [hits]


def test_a_failure_to_embed_hypotheticals_falls_back_to_the_query():
    found = retriever(embed=raising(TimeoutError()), embed_query=lambda text: embed([text])[0])
    record = found.explain(QUERY)
    assert record.vector == embed([QUERY])[0]
    assert record.fallback == "embedding failed: TimeoutError"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"n_hypothetical": 3}, "Did you mean 'n_hypotheticals'"),
        ({"n_hypotheticals": 101}, "from 1 to 100"),
        ({"k": 0}, "k must be"),
        ({"timeout": math.nan}, "timeout"),
        ({"prompt": "scince"}, "must be one of web"),
        ({"prompt": "{a} {b}"}, "exactly one"),
        ({"prompt": "{a.b}"}, "exactly one"),
        ({"feedback": "rm3"}, "feedback"),
        ({"guard": "no"}, "True or False"),
        ({"cache": 3}, "cache must be"),
        ({"llm": None}, "llm is required"),
    ],
)
def test_a_wrong_option_is_refused_at_construction(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        retriever(**options)


@pytest.mark.parametrize(
    ("options", "query", "cause"),
    [
        ({}, "x" * 100_001, "the limit is 100,000"),
        ({}, None, "must be a string"),
        ({"embed": lambda texts: [[math.nan, 1]] * len(texts)}, QUERY, "NaN"),
        ({"embed": lambda texts: embed(texts[:1])}, QUERY, "1 vectors for"),
        ({"search": lambda vector, k: [{}]}, QUERY, "Hit objects or strings"),
        ({"llm": lambda prompt: {}}, QUERY, "must return a string"),
    ],
    ids=lambda value: str(value)[:20].partition(" at")[0] if isinstance(value, str) else "",
)
def test_bad_input_at_query_time_names_its_cause(options, query, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        retriever(**options).retrieve(query)
