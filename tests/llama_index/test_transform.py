import numpy as np
import pytest
from llama_index.core import PromptTemplate, QueryBundle
from llama_index.core.indices.query.query_transform import HyDEQueryTransform
from llama_index.core.query_engine import TransformQueryEngine
from llama_index.core.retrievers import TransformRetriever

from diff_retrievers import baselines
from diff_retrievers.llama_index import DiffQueryTransform
from eval.frameworks import LlamaEmbedding, llama_chat
from tests.apps import llama_index_of
from tests.doubles import QUERY, embed, retriever, write

EMBED_MODEL = LlamaEmbedding(embed=embed)
PROMPT = PromptTemplate("On {context_str}")


def diff(**arguments):
    return DiffQueryTransform(embed_model=EMBED_MODEL, wait_for_all=True, **arguments)


@pytest.mark.parametrize("kind", [HyDEQueryTransform, diff])
async def test_one_program_runs_with_hyde_and_with_diff(kind, server):
    llm, index = llama_chat(server.url), llama_index_of()
    transform = kind(llm=llm, hyde_prompt=PROMPT, include_original=True)
    assert (
        TransformRetriever(index.as_retriever(), transform).retrieve(QUERY)[0].text[:7] == "blossom"
    )
    assert all(request["text"].endswith(f"On {QUERY}") for request in server.requests)
    transform.update_prompts({"hyde_prompt": PromptTemplate("About {context_str}")})
    engine = TransformQueryEngine(index.as_query_engine(llm=llm), transform)
    assert (await engine.aquery(QUERY)).source_nodes[0].text[:7] == "blossom"
    assert server.requests[-2]["text"].endswith(f"About {QUERY}")


def test_gives_the_retrievers_vector_in_a_new_bundle(server):
    bundle = QueryBundle(QUERY)
    transformed = diff(llm=llama_chat(server.url))(bundle)
    assert transformed == QueryBundle(QUERY, embedding=retriever().explain(QUERY).vector)
    assert bundle.embedding is None


def test_retrieve_then_synthesize_generates_once(server):
    llm, bundle = llama_chat(server.url), QueryBundle(QUERY)
    engine = TransformQueryEngine(llama_index_of().as_query_engine(llm=llm), diff(llm=llm))
    engine.synthesize(bundle, engine.retrieve(bundle))
    assert len(server.requests) == 5 + 1


def test_the_hyde_llamaindex_baseline_is_llama_indexs_own_vector(server):
    bundle = HyDEQueryTransform(llama_chat(server.url), PROMPT)(QUERY)
    theirs = EMBED_MODEL.get_agg_embedding_from_queries(bundle.embedding_strs)
    texts = [write(f"On {QUERY}"), "a second sample"]
    ours = baselines.hyde_llamaindex(embed([QUERY])[0], embed(texts)).vector
    assert theirs / np.linalg.norm(theirs) == pytest.approx(ours)


def test_leaving_out_the_original_is_explained():
    with pytest.raises(ValueError, match="no meaning for DIFF"):
        diff(include_original=False)
