"""DIFF with the openai client and a Chroma collection, and no framework."""

from pathlib import Path

import chromadb
from openai import OpenAI

from diff_retrievers import DiffRetriever
from diff_retrievers.chroma import chroma_search
from diff_retrievers.openai import openai_embedder, openai_llm

client = OpenAI()
embed = openai_embedder(client, "text-embedding-3-small")
notes = {path.name: path.read_text("utf-8") for path in Path(__file__).parent.glob("corpus/*.md")}
chroma = chromadb.EphemeralClient(chromadb.Settings(anonymized_telemetry=False))
collection = chroma.get_or_create_collection("notes", embedding_function=None)
collection.upsert(list(notes), embed(list(notes.values())), documents=list(notes.values()))

retriever = DiffRetriever(
    llm=openai_llm(client, "gpt-4.1-mini"), embed=embed, search=chroma_search(collection), k=2
)

explanation = retriever.explain("Why are my tomatoes black at the bottom?")
for text, weight in zip(explanation.hypotheticals, explanation.weights, strict=True):
    print(f"{weight:.2f}  {text[:90]}")
print("Sources:", [hit.id for hit in explanation.results])
