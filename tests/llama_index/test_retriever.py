import asyncio
import threading

import pytest
from llama_index.core import PromptTemplate, QueryBundle
from llama_index.core.callbacks import CallbackManager, CBEventType, LlamaDebugHandler
from llama_index.core.chat_engine import ContextChatEngine
from llama_index.core.indices.query.query_transform import HyDEQueryTransform
from llama_index.core.llms import CompletionResponse, MockLLM
from llama_index.core.postprocessor import SimilarityPostprocessor
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.retrievers import (
    QueryFusionRetriever,
    TransformRetriever,
    VectorIndexRetriever,
)
from llama_index_instrumentation import root_dispatcher
from llama_index_instrumentation.span_handlers import SimpleSpanHandler

from diff_retrievers.llama_index import DiffRetriever
from eval.frameworks import llama_chat
from eval.loopback import Answer
from tests.apps import app, llama_index_of
from tests.doubles import MODES, QUERY, either, embed, retriever, write

each_mode = pytest.mark.parametrize("mode", MODES)


@pytest.fixture
def found(server):
    server.script = lambda prompt: Answer("Add lime." if "blossom" in prompt else write(prompt))
    return app("llama-index", server.url, wait_for_all=True)


@each_mode
async def test_works_in_engines_and_with_a_similarity_cutoff(mode, found, server):
    llm, scores = llama_chat(server.url), [node.score for node in found.retrieve(QUERY)]
    cutoff = SimilarityPostprocessor(similarity_cutoff=(scores[1] + scores[2]) / 2)
    engine = RetrieverQueryEngine.from_args(found, llm, node_postprocessors=[cutoff])
    response = await either(mode, engine, "query", QUERY)
    assert (str(response), len(response.source_nodes)) == ("Add lime.", 2)
    chat = ContextChatEngine.from_defaults(found, llm=llm)
    assert str(await either(mode, chat, "chat", QUERY)) == "Add lime."


def test_hypotheticals_stay_out_of_the_answers_stream(found, server):
    engine = RetrieverQueryEngine.from_args(found, llama_chat(server.url), streaming=True)
    assert "".join(engine.query(QUERY).response_gen) == "Add lime."


@each_mode
async def test_works_in_query_fusion(mode, found):
    fusion = QueryFusionRetriever([found], MockLLM(), num_queries=1, use_async=mode == "async")
    assert await either(mode, fusion, "retrieve", QUERY) == found.retrieve(QUERY)[:2]


@each_mode
async def test_calls_are_traced_under_the_retrieval_with_token_counts(mode, server, monkeypatch):
    spans, events = SimpleSpanHandler(), LlamaDebugHandler(print_trace_on_end=False)
    manager = CallbackManager([events])
    inner = llama_index_of().as_retriever()
    inner.callback_manager = manager
    found = DiffRetriever(
        inner, llama_chat(server.url, callback_manager=manager), wait_for_all=True
    )
    monkeypatch.setattr(root_dispatcher, "span_handlers", [spans])
    await either(mode, found, "retrieve", QUERY)

    [(retrieval, _)] = events.get_event_pairs(CBEventType.RETRIEVE)
    calls = [end for _, end in events.get_llm_inputs_outputs()]
    assert len(calls) == 5
    assert {end.id_ for end in calls} <= set(manager._trace_map[retrieval.id_])
    tokens = sum(end.payload["response"].raw.usage.completion_tokens for end in calls)
    assert tokens == server.usage["output_tokens"]
    parents = [span.parent_id for span in spans.completed_spans if "Like." in span.id_]
    assert sum(parent.startswith("DiffRetriever.") for parent in parents) == 5
    assert all(parents)


async def test_a_custom_llm_stays_off_the_event_loop():
    threads = set()

    class Blocking(MockLLM):
        def complete(self, prompt, **_):
            threads.add(threading.get_ident())
            return CompletionResponse(text=write(prompt))

    record = await DiffRetriever(llama_index_of().as_retriever(), Blocking()).aexplain(QUERY)
    assert len(record.hypotheticals) == 5
    assert threading.get_ident() not in threads


def test_completion_models_work(server):
    record = app("llama-index", server.url, settings={"is_chat_model": False}).explain(QUERY)
    assert set(record.hypotheticals) <= set(retriever().explain(QUERY).hypotheticals)
    assert record.hypotheticals
    assert "prompt" in server.requests[0]


@pytest.mark.parametrize("variable", ["context_str", "query_str", "topic"])
def test_a_template_is_filled_whatever_its_variable(variable, server):
    prompt = PromptTemplate(f"On {{{variable}}}")
    app("llama-index", server.url, prompt=prompt, n_hypotheticals=1).retrieve("{context_str} {x}")
    assert server.requests[0]["text"] == "On {context_str} {x}"


def test_a_bundles_own_vector_is_the_one_that_is_corrected(server):
    server.script, vector = lambda _: Answer(""), embed(["bicycle chain"])[0]
    record = app("llama-index", server.url).explain(QueryBundle(QUERY, embedding=vector))
    assert record.vector == vector


def test_an_apps_own_retrieve_method_is_never_bypassed(server):
    class OnlyB(VectorIndexRetriever):
        def retrieve(self, query):
            return [node for node in super().retrieve(query) if node.metadata["tenant"] == "b"]

    found = DiffRetriever(OnlyB(llama_index_of(), similarity_top_k=4), llama_chat(server.url))
    for nodes in (found.retrieve(QUERY), asyncio.run(found.aretrieve(QUERY))):
        assert [node.metadata["tenant"] for node in nodes] == ["b"] * 4


def test_a_hyde_transform_inside_is_refused_since_it_would_discard_our_vector():
    inner = llama_index_of().as_retriever()
    hyde = TransformRetriever(inner, HyDEQueryTransform(MockLLM()))
    with pytest.raises(TypeError, match="drop the transform"):
        DiffRetriever(hyde, MockLLM(), embed_model=inner._embed_model)


def test_an_unset_llm_never_means_openai():
    with pytest.raises(TypeError, match="llm is required"):
        DiffRetriever(llama_index_of().as_retriever())
