"""A drop-in replacement for HyDE: several hypotheticals, fused with the query by DIFF."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from diff_retrievers.fusion import Fusion, fuse

if TYPE_CHECKING:
    from diff_retrievers.cache import Cache
    from diff_retrievers.explanation import Explanation
    from diff_retrievers.failures import GenerationError
    from diff_retrievers.options import FAST
    from diff_retrievers.retriever import DiffRetriever, Hit

__all__ = [
    "FAST",
    "Cache",
    "DiffRetriever",
    "Explanation",
    "Fusion",
    "GenerationError",
    "Hit",
    "fuse",
]

# Loaded on first use, so that importing the package costs little more than numpy.
_MODULES = {
    "Cache": "cache",
    "DiffRetriever": "retriever",
    "Explanation": "explanation",
    "FAST": "options",
    "GenerationError": "failures",
    "Hit": "retriever",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
