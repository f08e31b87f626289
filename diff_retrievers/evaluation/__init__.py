"""Tells whether DIFF helps on your data, and how faithful your LLM's hypotheticals are."""

from diff_retrievers.extras import needs_extra

with needs_extra("eval"):
    from diff_retrievers.evaluation.comparison import evaluate
    from diff_retrievers.evaluation.datasets import Dataset, load_dataset
    from diff_retrievers.evaluation.hallucination import faithfulness
    from diff_retrievers.evaluation.tuning import tune

__all__ = ["Dataset", "evaluate", "faithfulness", "load_dataset", "tune"]
