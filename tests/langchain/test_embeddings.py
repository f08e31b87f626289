import pytest
from langchain_classic.chains import HypotheticalDocumentEmbedder, LLMChain
from langchain_classic.chains.hyde.prompts import PROMPT_MAP
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import PromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_tests.integration_tests import EmbeddingsIntegrationTests

from diff_retrievers import baselines
from diff_retrievers.langchain import DiffEmbeddings
from eval.frameworks import LangChainEmbeddings, langchain_chat
from tests.apps import langchain_store
from tests.doubles import QUERY, embed, retriever, write

BASE = LangChainEmbeddings(embed)
PROMPT = PromptTemplate.from_template("Write about {anything}")
FORMS = {
    **{key: lambda kind, llm, key=key: kind.from_llm(llm, BASE, key) for key in PROMPT_MAP},
    "custom": lambda kind, llm: kind.from_llm(llm, BASE, custom_prompt=PROMPT),
    "runnable": lambda kind, llm: kind(
        llm_chain=PROMPT | llm | StrOutputParser(), base_embeddings=BASE
    ),
}


class TestStandardSuite(EmbeddingsIntegrationTests):
    @property
    def embeddings_class(self):
        return DiffEmbeddings

    @property
    def embedding_model_params(self):
        return {"llm": RunnableLambda(write), "base_embeddings": BASE}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", [HypotheticalDocumentEmbedder, DiffEmbeddings])
async def test_one_program_runs_with_hyde_and_with_diff(kind, form, server):
    embeddings = FORMS[form](kind, langchain_chat(server.url))
    store = langchain_store(embeddings)
    assert (embeddings.embed_documents(["a b"]), server.requests) == (embed(["a b"]), [])
    assert store.similarity_search(QUERY)[0].page_content.startswith("blossom")
    assert (await store.asimilarity_search(QUERY))[0].page_content.startswith("blossom")
    assert server.requests
    assert all(QUERY in request["text"] for request in server.requests)


@pytest.mark.filterwarnings("ignore:The class `LLMChain`")
def test_the_legacy_chain_is_accepted(server):
    chain = LLMChain(llm=langchain_chat(server.url), prompt=PROMPT)
    vector = DiffEmbeddings(llm_chain=chain, base_embeddings=BASE).embed_query(QUERY)
    assert vector == retriever(prompt=PROMPT.template).explain(QUERY).vector


def test_gives_the_retrievers_vector():
    embeddings = DiffEmbeddings.from_llm(RunnableLambda(write), BASE, "sci_fact")
    assert embeddings.embed_query(QUERY) == retriever(prompt="science").explain(QUERY).vector


def test_the_hyde_langchain_baseline_is_langchains_own_vector(server):
    hyde = FORMS["custom"](HypotheticalDocumentEmbedder, langchain_chat(server.url, n=4))
    texts = [write(PROMPT.format(anything=QUERY)), "a second sample"]
    ours = baselines.hyde_langchain(embed([QUERY])[0], embed(texts)).vector
    assert hyde.embed_query(QUERY) == pytest.approx(ours)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"prompt_key": "web"}, "prompt_key must be"),
        ({"custom_prompt": PromptTemplate.from_template("{a} {b}")}, "exactly one variable"),
        ({"feedback": "prf"}, "use DiffRetriever"),
    ],
)
def test_what_cannot_work_is_refused(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        DiffEmbeddings.from_llm(RunnableLambda(write), BASE, **arguments)
