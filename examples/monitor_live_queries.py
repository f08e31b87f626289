"""Keeps a sample of live queries' hypotheticals, and judges them later. Writes to ./monitoring."""

from collections import deque
from pathlib import Path

from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import ChatOpenAI, OpenAIEmbeddings

from diff_retrievers.evaluation import Dataset, faithfulness
from diff_retrievers.langchain import DiffRetriever

notes = [path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("corpus/*.md"))]
embeddings = OpenAIEmbeddings(model="text-embedding-3-small", check_embedding_ctx_length=False)
store = InMemoryVectorStore.from_texts(notes, embeddings)
llm = ChatOpenAI(model="gpt-4.1-mini")

sample = deque(maxlen=200)  # the latest explanations
retriever = DiffRetriever(vectorstore=store, llm=llm, on_explain=sample.append)
retriever.batch(["Why are my tomatoes black at the bottom?", "How do I fix a flat?"])

# In a nightly job. Live queries have no labels, so the store's own hits are the evidence.
results = faithfulness(
    Dataset(queries={str(n): record.query for n, record in enumerate(sample)}),
    hypotheticals={str(n): record.hypotheticals for n, record in enumerate(sample)},
    store=store,
    judge=llm,
    out="monitoring",
)
print(results["verdict"]["headline"], results["verdict"]["detail"])
