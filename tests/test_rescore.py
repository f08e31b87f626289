import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from diff_retrievers.postings import terms_in_order
from diff_retrievers.rescore import order
from diff_retrievers.words import term, words
from tests.doubles import QUERY, Counted, retriever, search

TEXTS = ["garden sheds", "bicycle chains", "lack of calcium", "cast iron", "index funds", "sleep"]
SIMILARITIES = [0.9, 0.88, 0.86, 0.8, 0.7, 0.6]


@pytest.mark.parametrize(
    "scores", [SIMILARITIES, [2 - 2 * s for s in SIMILARITIES], [None] * 6, [math.nan] * 6, [1] * 6]
)
def test_words_lift_a_candidate_whatever_scores_the_store_gives(scores):
    assert order("why the rot", ["too little calcium"], 1, TEXTS, scores) == [2, 0, 1, 3, 4, 5]


def test_distrusted_hypotheticals_have_no_say():
    assert order("why the rot", ["too little calcium"], 0, TEXTS, SIMILARITIES) == [*range(6)]


def test_without_word_evidence_the_dense_order_stands():
    texts = [*TEXTS[:5], "garden sheds too"]
    assert order("warum", ["völlig andere Wörter"], 1, texts, SIMILARITIES) == [*range(6)]


def test_scripts_without_spaces_give_word_evidence():
    texts = ["自行车链条磨损", "铸铁锅需要保养", "番茄底部腐烂因为缺钙", "基金", "睡眠", "备份"]
    assert order("西红柿坏了", ["缺钙会导致底部腐烂"], 1, texts, SIMILARITIES)[0] == 2


@given(st.text(), st.lists(st.text()), st.floats(0, 1), st.lists(st.tuples(st.text(), st.floats())))
def test_it_only_reorders(query, hypotheticals, trust, candidates):
    arguments = query, hypotheticals, trust, [c[0] for c in candidates], [c[1] for c in candidates]
    assert sorted(order(*arguments)) == [*range(len(candidates))]


@pytest.mark.parametrize("k", [1, 4, 60, 1000])
def test_one_search_gives_k_results_with_the_stores_scores_in_order(k):
    store = Counted(search)
    record = retriever(search=store, k=k).explain(QUERY)
    assert store.calls == [(record.vector, max(k, 50))]
    assert [hit.score for hit in record.results] == [hit.score for hit in search(record.vector, k)]
    assert len({hit.id for hit in record.results}) == min(k, 128)


@given(st.lists(st.text() | st.text("ab ") | st.text("ab").map("the long onewordisthis".__add__)))
def test_terms_from_the_table_are_those_of_the_words(texts):
    expected = [(term(w), n) for n, text in enumerate(texts) for w in words(text) if term(w)]
    for _ in range(2):
        assert list(zip(*terms_in_order(texts), strict=True)) == expected
