import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import BaseCallbackHandler, UsageMetadataCallbackHandler
from langchain_core.documents import Document
from langchain_core.language_models import LLM
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import ConfigurableField, RunnableLambda
from langchain_core.tools import create_retriever_tool
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langchain_openai import OpenAI
from langchain_tests.integration_tests import RetrieversIntegrationTests
from langgraph.graph import START, MessagesState, StateGraph

from diff_retrievers.langchain import DiffEmbeddings, DiffRetriever
from eval.frameworks import KEY, LangChainEmbeddings, langchain_chat
from eval.loopback import Answer
from tests.apps import app, langchain_store
from tests.doubles import MODES, QUERY, Counted, either, embed, raising, retriever, write

each_mode = pytest.mark.parametrize("mode", MODES)
streamed_or_not = pytest.mark.parametrize("options", [{}, {"max_words": 9}])


def over(llm, **options):
    return DiffRetriever(vectorstore=langchain_store(), llm=llm, wait_for_all=True, **options)


class TestStandardSuite(RetrieversIntegrationTests):
    @property
    def retriever_constructor(self):
        return DiffRetriever

    @property
    def retriever_constructor_params(self):
        return {"vectorstore": langchain_store(), "llm": RunnableLambda(write)}

    @property
    def retriever_query_example(self):
        return QUERY


class SyncOnly(LLM):
    _llm_type = "sync only"

    def _call(self, prompt, **_):
        return write(prompt)


def reasoner(prompt):
    blocks = [{"type": "reasoning", "reasoning": "hm"}, {"type": "text", "text": write(prompt)}]
    return AIMessage(blocks)


MODELS = {
    "completion": lambda url: OpenAI(model="scripted", base_url=url, api_key=KEY),
    "bound": lambda url: langchain_chat(url).bind(temperature=0),
    "fallback": lambda url: RunnableLambda(raising(OSError())).with_fallbacks(
        [langchain_chat(url)]
    ),
    "retry": lambda url: langchain_chat(url).with_retry(),
    "chain": lambda url: langchain_chat(url) | StrOutputParser(),
    "streaming": lambda url: langchain_chat(url, streaming=True),
    "cached": lambda url: langchain_chat(url, cache=InMemoryCache(), temperature=0),
    "sync only": lambda url: SyncOnly(),
    "reasoning blocks": lambda url: RunnableLambda(reasoner),
}


@each_mode
@streamed_or_not
@pytest.mark.parametrize("kind", MODELS)
async def test_every_kind_of_model_gives_the_same_samples(kind, mode, options, server):
    found = over(MODELS[kind](server.url), **options)
    for _ in range(2):
        record = await either(mode, found, "explain", QUERY)
        assert record.hypotheticals == retriever(**options).explain(QUERY).hypotheticals


def test_bound_arguments_and_chat_prompts_reach_the_server(server):
    prompt = ChatPromptTemplate([("system", "Be brief."), ("user", "On {topic}")])
    over(langchain_chat(server.url).bind(seed=7), prompt=prompt, n_hypotheticals=1).invoke("{x}")
    [request] = server.requests
    assert request["seed"] == 7
    assert [(m["role"], m["content"]) for m in request["messages"]] == [
        ("system", "Be brief."),
        ("user", "On {x}"),
    ]


@pytest.mark.parametrize(
    "wrong",
    [
        {"filter": {}},
        {"serch_type": "mmr"},
        {"search_type": "best"},
        {"k": 2, "search_kwargs": {"k": 5}},
    ],
)
def test_no_keyword_is_silently_ignored(wrong):
    with pytest.raises((TypeError, ValueError), match=next(iter(wrong))):
        over(SyncOnly(), **wrong)


def test_works_as_a_tool_in_a_batch_and_configured():
    found = over(SyncOnly(), k=2)
    assert create_retriever_tool(found, "notes", "Search").invoke(QUERY).startswith("blossom")
    assert [len(documents) for documents in found.batch([QUERY, "chain"])] == [2, 2]
    configurable = found.configurable_fields(search_kwargs=ConfigurableField(id="search"))
    mine = {"k": 3, "filter": lambda document: document.metadata["tenant"] == "b"}
    documents = configurable.invoke(QUERY, {"configurable": {"search": mine}})
    assert [document.metadata["tenant"] for document in documents] == ["b"] * 3


@each_mode
async def test_documents_can_be_added_as_to_the_stores_own_retriever(mode):
    found = over(SyncOnly())
    [id_] = await either(mode, found, "add_documents", [Document(write(QUERY))])
    assert found.invoke(QUERY)[0].id == id_


def test_a_store_that_still_has_a_hyde_embedder_generates_once(server):
    llm = langchain_chat(server.url)
    store = langchain_store(DiffEmbeddings.from_llm(llm, LangChainEmbeddings(embed), "web_search"))
    DiffRetriever(vectorstore=store, llm=llm, wait_for_all=True).invoke(QUERY)
    assert len(server.requests) == 5


@each_mode
async def test_calls_are_child_runs_with_token_counts(mode, server):
    runs, usage = RunCollectorCallbackHandler(), UsageMetadataCallbackHandler()
    found = over(langchain_chat(server.url))
    await either(mode, found, "invoke", QUERY, {"callbacks": [runs, usage]})
    [root] = runs.traced_runs
    assert (root.run_type, [run.run_type for run in root.child_runs]) == ("retriever", ["llm"] * 5)
    assert usage.usage_metadata["scripted"]["output_tokens"] == server.usage["output_tokens"]


@pytest.fixture
def rag(server, options):
    server.script = lambda prompt: Answer("Add lime." if "Notes" in prompt else write(prompt))
    found = app("langchain", server.url, **options)
    return found | (lambda documents: f"Notes: {documents}") | langchain_chat(server.url)


@streamed_or_not
async def test_hypotheticals_stay_out_of_event_streams(rag):
    class Tokens(BaseCallbackHandler):
        text = ""

        def on_llm_new_token(self, token, **_):
            self.text += token

    handler = Tokens()
    events = [event async for event in rag.astream_events(QUERY, {"callbacks": [handler]})]
    chunks = [e["data"]["chunk"].text for e in events if e["event"] == "on_chat_model_stream"]
    assert "".join(chunks) == handler.text == "Add lime."


@streamed_or_not
def test_hypotheticals_stay_out_of_langgraphs_message_stream(rag):
    graph = StateGraph(MessagesState).add_edge(START, "answer")
    graph.add_node("answer", lambda state: {"messages": rag.invoke(state["messages"][0].text)})
    stream = graph.compile().stream({"messages": QUERY}, stream_mode="messages")
    assert "".join(message.text for message, _ in stream) == "Add lime."


def test_a_prompt_key_of_hyde_names_a_genre():
    llm = Counted()
    over(RunnableLambda(llm), prompt="sci_fact", n_hypotheticals=1).invoke(QUERY)
    assert "research paper" in llm.calls[0][0]
