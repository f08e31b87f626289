"""Replays recorded hypotheticals through both frameworks' retrievers, on their FAISS stores."""

from pathlib import Path

from langchain_core.runnables import RunnableLambda
from llama_index.core.llms import CompletionResponse, MockLLM

from diff_retrievers import Hit, langchain, llama_index
from diff_retrievers.evaluation import metrics
from diff_retrievers.evaluation.bench import Bench, K
from eval.frameworks import LangChainEmbeddings, LlamaEmbedding, faiss_index, faiss_store
from eval.settings import SEVEN, data_folder, save

VARIANTS = {"diff": {"guard": False, "rescore": False}, "diff-retriever": {}}


def replay(bench: Bench) -> dict[str, float]:
    unused: list[str] = []

    def write(_prompt: str) -> str:
        try:
            return unused.pop()
        except IndexError:
            return ""

    class Recorded(MockLLM):
        def complete(self, prompt: str, **_: object) -> CompletionResponse:
            return CompletionResponse(text=write(prompt))

    embed = {"embed": bench.encoder.documents, "embed_queries": bench.encoder.queries}
    store = faiss_store(bench.dataset.passages, LangChainEmbeddings(**embed))
    inner = faiss_index(bench.dataset.passages, LlamaEmbedding(**embed)).as_retriever()
    figures = {}
    for variant, options in VARIANTS.items():
        options = options | {"k": K, "wait_for_all": True}
        chain = langchain.DiffRetriever(vectorstore=store, llm=RunnableLambda(write), **options)
        llama = llama_index.DiffRetriever(inner, Recorded(), **options)
        for framework, ask in (("langchain", chain.invoke), ("llama_index", llama.retrieve)):
            run = []
            for query, texts in zip(bench.queries, bench.feedback, strict=True):
                unused[:] = texts
                run.append([Hit("", getattr(r, "id", None) or r.node_id) for r in ask(query)])
            figures[f"{variant}, {framework}"] = metrics.score(bench, run)[metrics.NDCG].mean()
    return figures


def main(data: Path) -> None:
    save("replay", {str(setting): replay(setting.bench(data)) for setting in SEVEN})


if __name__ == "__main__":
    main(data_folder(__doc__))
