"""The same small app in each framework."""

from uuid import UUID

from langchain_core.vectorstores import InMemoryVectorStore
from llama_index.core import StorageContext, VectorStoreIndex
from llama_index.core.schema import TextNode
from openai import AsyncOpenAI, OpenAI

from diff_retrievers import langchain, llama_index
from diff_retrievers.openai import openai_llm
from eval.frameworks import KEY, LangChainEmbeddings, LlamaEmbedding, langchain_chat, llama_chat
from tests.doubles import PASSAGES, embed, retriever

FRAMEWORKS = ["langchain", "llama-index", "openai"]
TEXTS = [text for text, _ in PASSAGES]
METADATA = [{"tenant": tenant} for _, tenant in PASSAGES]


def langchain_store(embeddings=None):
    embeddings = embeddings or LangChainEmbeddings(embed)
    return InMemoryVectorStore.from_texts(TEXTS, embeddings, METADATA)


def llama_index_of(vector_store=None):
    nodes = [
        TextNode(
            id_=str(UUID(int=n)),
            text=text,
            metadata=METADATA[n],
            excluded_embed_metadata_keys=["tenant"],
        )
        for n, text in enumerate(TEXTS)
    ]
    storage = StorageContext.from_defaults(vector_store=vector_store)
    return VectorStoreIndex(nodes, storage_context=storage, embed_model=LlamaEmbedding(embed=embed))


def app(framework, url, mode="sync", settings=(), **options):
    """A retriever for four results, whose LLM is the framework's own client."""
    settings = dict(settings)
    if framework == "langchain":
        llm = langchain_chat(url, **settings)
        return langchain.DiffRetriever(vectorstore=langchain_store(), llm=llm, **options)
    if framework == "llama-index":
        inner = llama_index_of().as_retriever(similarity_top_k=4)
        return llama_index.DiffRetriever(inner, llm=llama_chat(url, **settings), **options)
    kind = OpenAI if mode == "sync" else AsyncOpenAI
    client = kind(
        base_url=url,
        api_key=settings.pop("api_key", KEY),
        max_retries=settings.pop("max_retries", 2),
    )
    return retriever(openai_llm(client, settings.pop("model", "scripted"), **settings), **options)


def text_of(result):
    return result.page_content if hasattr(result, "page_content") else result.text
