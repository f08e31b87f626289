import itertools
import json
import re
from pathlib import Path

import ir_measures
import numpy as np
import pytest
from langchain_core.runnables import RunnableLambda
from langchain_core.vectorstores import InMemoryVectorStore
from llama_index.core import Document, VectorStoreIndex
from scipy import stats

from diff_retrievers import GenerationError
from diff_retrievers.evaluation import Dataset, evaluate, indexes, metrics, tune
from diff_retrievers.evaluation.methods import METHODS
from diff_retrievers.langchain import DiffRetriever
from eval.frameworks import LangChainEmbeddings, LlamaEmbedding
from tests.doubles import Counted, embed
from tests.evaluation.collection import (
    COUNT,
    HYPOTHETICALS,
    PASSAGES,
    QUERIES,
    dataset,
    knowing_llm,
    write_recording,
)

QUICK = {"methods": ["diff"], "stress": []}
IDS = list(QUERIES)
MISLEADING = {id_: HYPOTHETICALS[IDS[n - 1]] for n, id_ in enumerate(IDS)}


def without_ties(texts):
    """Each store, and each CPU's rounding, breaks ties in its own way."""
    noise = [np.random.default_rng(list(text.encode())).normal(0, 0.01, 256) for text in texts]
    return np.add(embed(texts), noise)


@pytest.fixture
def run(tmp_path):
    def call(function=evaluate, data=None, **arguments):
        defaults = {"out": tmp_path, "overwrite": True, "embeddings": without_ties}
        source = {} if {"llm", "feedback"} & arguments.keys() else {"hypotheticals": HYPOTHETICALS}
        return function(data or dataset(), **defaults | source | arguments)

    return call


def test_a_full_run(run, tmp_path):
    data = dataset(types={id_: "ab"[n % 2] for n, id_ in enumerate(IDS)})
    results = run(data=data, hypotheticals=write_recording(tmp_path / "recorded.jsonl"))
    assert results == json.loads((tmp_path / "results.json").read_text())
    assert (results["verdict"]["answer"], results["format"]) == ("diff", 1)
    assert results["methods"].keys() == METHODS.keys()
    for name, row in results["methods"].items():
        trec = ir_measures.read_trec_run(str(tmp_path / "runs" / f"{name}.trec"))
        measure = ir_measures.nDCG @ 10
        assert measure.calc_aggregate(data.relevant, trec) == pytest.approx(row["nDCG@10"])
    assert (
        results["curves"]["alpha"]["methods"]["rocchio"][0] == results["methods"]["bare"]["nDCG@10"]
    )
    assert [group["queries"] for group in results["by_type"].values()] == [COUNT / 2] * 2
    assert results["stress"]["1"]["hyde-mean"]["gain"] < -0.3
    assert results["stress"]["1"]["diff-retriever"]["gain"] > -0.05


def test_the_report_is_self_contained_and_markup_stays_text(run, tmp_path):
    nasty = "<script>{{ 7*7 }}</script>"
    queries = {id_: f"{text} {nasty}" for id_, text in QUERIES.items()}
    texts = {id_: [f"{text} {nasty}" for text in texts] for id_, texts in HYPOTHETICALS.items()}
    run(
        data=dataset(queries=queries, name=nasty, types={"q1": nasty}), hypotheticals=texts, **QUICK
    )
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<script" not in page
    assert page.count("&lt;script&gt;{{ 7*7 }}") > 10
    assert {source[:5] for source in re.findall('(?:src|href)="([^"]*)', page)} == {"data:"}


def test_the_verdict_can_be_to_keep_the_bare_query_or_to_get_more_queries(run):
    assert run(hypotheticals=MISLEADING, guard=False, **QUICK)["verdict"]["answer"] == "bare"
    assert run(max_queries=5, **QUICK)["verdict"]["answer"] == "unclear"


def test_a_killed_run_resumes_and_pays_for_nothing_twice(run, tmp_path):
    number = itertools.count()

    def failing_later(prompt):
        if 20 <= next(number) < 30:
            raise ConnectionError
        return knowing_llm(prompt)

    llm, embedder = Counted(failing_later), Counted(embed)
    arguments = {"llm": llm, "embeddings": embedder, "n_hypotheticals": 1, **QUICK}
    with pytest.raises(GenerationError, match="run the same command again"):
        run(**arguments)
    saved = tmp_path / "hypotheticals.jsonl"
    saved.write_bytes(saved.read_bytes()[:-40] + b"}")  # cut short within a text
    whole_rows, number = saved.read_text().count("\n"), itertools.count(30)
    llm.calls.clear()
    first = run(**arguments)
    assert len(llm.calls) == COUNT - whole_rows < COUNT
    llm.calls.clear(), embedder.calls.clear()
    assert run(**arguments) == first
    assert (llm.calls, len(embedder.calls)) == ([], 2)  # these two identify the embedder
    with pytest.raises(ValueError, match="another LLM, prompt"):
        run(prompt="news", **arguments)


def test_renumbered_questions_keep_their_hypotheticals(run):
    def numbered(ids):
        relevant = {str(n): {f"d{id_[1:]}": 1} for n, id_ in enumerate(ids)}
        data = dataset(queries={str(n): QUERIES[i] for n, i in enumerate(ids)}, relevant=relevant)
        return run(data=data, llm=llm, n_hypotheticals=1, **QUICK)["per_query"]["diff-retriever"]

    llm = Counted(knowing_llm)
    assert numbered(IDS[1:5]) == numbered(IDS[:4]) == [1] * 4
    assert len(llm.calls) == 5


def test_overwriting_leaves_no_run_of_the_earlier_experiment(run, tmp_path):
    run(**QUICK)
    (tmp_path / "runs" / "mine.trec").touch()
    run(methods=["hyde"], stress=[])
    names = {path.stem for path in (tmp_path / "runs").iterdir()}
    assert names == {"bare", "diff-retriever", "hyde", "mine"}


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_keeps_the_earlier_results(run, tmp_path):
    before = run(**QUICK)
    (tmp_path / ".results.json.draft").symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space"):
        run(max_queries=3, **QUICK)
    assert json.loads((tmp_path / "results.json").read_text()) == before


def test_two_runs_cannot_share_a_folder(run):
    with pytest.raises(FileExistsError, match="another run"):
        run(embeddings=lambda texts: run())


def test_without_labels_the_llm_writes_questions_and_the_report_says_so(run, tmp_path):
    data = Dataset({}, list(PASSAGES.items()))
    results = run(data=data, llm=lambda prompt: prompt.split("\n")[1], max_queries=6, **QUICK)
    assert (results["queries"], results["methods"]["bare"]["nDCG@10"]) == (6, 1)
    assert "model-written" in (tmp_path / "report.html").read_text("utf-8")


def test_a_hit_is_the_query_itself_only_if_id_and_text_match(run):
    passages = [("1", "red apple"), ("2", "green pear tree"), ("3", "red apple pie")]
    data = Dataset({"1": "red apple", "2": "pear"}, passages, {"1": {"3": 1}, "2": {"2": 1}})
    results = run(data=data, hypotheticals={"1": ["a"], "2": ["b"]}, **QUICK)
    assert results["per_query"]["bare"] == [1, 1]


@pytest.mark.parametrize("feedback", ["query2doc", "cot", "prf"])
def test_every_feedback_source(run, feedback):
    llm = Counted(knowing_llm)
    results = run(llm=llm, feedback=feedback, max_queries=4, **QUICK)
    assert (results["feedback"], len(llm.calls)) == (feedback, 20 * (feedback != "prf"))


def langchain_store():
    return InMemoryVectorStore.from_texts(
        list(PASSAGES.values()), LangChainEmbeddings(without_ties), ids=list(PASSAGES)
    )


def llama_index():
    documents = [Document(text=text, id_=id_) for id_, text in PASSAGES.items()]
    return VectorStoreIndex.from_documents(
        documents, embed_model=LlamaEmbedding(embed=without_ties)
    )


@pytest.mark.parametrize("store", [langchain_store, llama_index])
def test_an_apps_own_store_and_llm_give_the_same_figures(run, store):
    arguments = {"llm": RunnableLambda(knowing_llm), "max_queries": 8, **QUICK}
    own = run(data=dataset(passages=[]), store=store(), embeddings=None, **arguments)
    assert own["per_query"] == run(**arguments)["per_query"]


def test_a_store_whose_ids_are_not_the_labels_is_refused(run):
    store = InMemoryVectorStore.from_texts(list(PASSAGES.values()), LangChainEmbeddings(embed))
    with pytest.raises(ValueError, match="Set id_key"):
        run(store=store, llm=lambda prompt: pytest.fail("paid for a call"))


def test_search_in_blocks_is_exact(run, monkeypatch):
    whole = run(**QUICK)["per_query"]
    monkeypatch.setattr(indexes, "_BLOCK_SCORES", 500)
    assert run(**QUICK)["per_query"] == whole


def test_intervals_and_holms_correction():
    values = np.random.default_rng(0).normal([[0], [0.08], [0.02]], 0.1, (3, 30))
    table = metrics.table(
        {n: {metrics.NDCG: v} for n, v in zip(["bare", "a", "b"], values, strict=True)}
    )
    test = stats.ttest_rel(values[1], values[0])
    assert (table["a"]["low"], table["a"]["high"]) == pytest.approx(test.confidence_interval())
    assert table["a"]["p_holm"] == pytest.approx(2 * test.pvalue)
    assert table["b"]["p_holm"] == pytest.approx(table["b"]["p_value"])


def test_tune_reports_on_held_out_queries_and_its_line_runs(run):
    results = run(tune)
    assert len(results["held_out_ids"]) == COUNT / 2
    assert results["methods"]["tuned"]["gain"] > 0
    names = {"DiffRetriever": DiffRetriever, "store": langchain_store()}
    retriever = eval(results["code"]["langchain"], names | {"llm": RunnableLambda(knowing_llm)})
    assert retriever.invoke(QUERIES["q3"])[0].id == "d3"


def test_tune_can_choose_the_bare_query(run):
    decoys = {f"q{n}": {f"decoy{n}": 1} for n in range(COUNT)}
    results = run(tune, dataset(relevant=decoys))
    assert (results["options"], results["code"]["langchain"]) == (None, "store.as_retriever()")
    few = run(tune, dataset(relevant=decoys), max_queries=6)
    assert (few["verdict"]["answer"], few["options"]) == ("unclear", {"n_hypotheticals": 3})
