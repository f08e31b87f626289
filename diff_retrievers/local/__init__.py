"""Keyless models that run on the CPU, without torch."""

from diff_retrievers.extras import needs_extra

with needs_extra("local"):
    from diff_retrievers.local.embedder import DEFAULT_EMBEDDER, local_embedder
    from diff_retrievers.local.llm import DEFAULT_LLM, local_llm

__all__ = ["DEFAULT_EMBEDDER", "DEFAULT_LLM", "local_embedder", "local_llm"]
