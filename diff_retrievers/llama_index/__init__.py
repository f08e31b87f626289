"""DIFF for LlamaIndex."""

from diff_retrievers.extras import needs_extra

with needs_extra("llama-index"):
    from diff_retrievers.llama_index.retriever import DiffRetriever
    from diff_retrievers.llama_index.transform import DiffQueryTransform

__all__ = ["DiffQueryTransform", "DiffRetriever"]
