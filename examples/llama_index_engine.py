"""A LlamaIndex query engine that retrieves with DIFF."""

from pathlib import Path

from llama_index.core import Document, VectorStoreIndex
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.embeddings.openai import OpenAIEmbedding
from llama_index.llms.openai import OpenAI
from openai import OpenAI as Client

from diff_retrievers.llama_index import DiffRetriever

url = str(Client().base_url)  # LlamaIndex itself does not read OPENAI_BASE_URL
paths = sorted(Path(__file__).parent.glob("corpus/*.md"))
notes = [Document(text=path.read_text("utf-8"), id_=path.name) for path in paths]
embed_model = OpenAIEmbedding(model="text-embedding-3-small", api_base=url)
index = VectorStoreIndex.from_documents(notes, embed_model=embed_model)
llm = OpenAI(model="gpt-4.1-mini", api_base=url)

retriever = DiffRetriever(index.as_retriever(similarity_top_k=2), llm=llm)

response = RetrieverQueryEngine.from_args(retriever, llm=llm).query(
    "Why are my tomatoes black at the bottom?"
)
print(response)
print("Sources:", [source.node.ref_doc_id for source in response.source_nodes])
