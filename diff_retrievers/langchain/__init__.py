"""DIFF for LangChain."""

from diff_retrievers.extras import needs_extra

with needs_extra("langchain"):
    from diff_retrievers.langchain.embeddings import DiffEmbeddings
    from diff_retrievers.langchain.retriever import DiffRetriever

__all__ = ["DiffEmbeddings", "DiffRetriever"]
