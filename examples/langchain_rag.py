"""A LangChain RAG chain that retrieves with DIFF."""

from pathlib import Path

from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnablePassthrough
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import ChatOpenAI, OpenAIEmbeddings

from diff_retrievers.langchain import DiffRetriever

notes = [path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("corpus/*.md"))]
embeddings = OpenAIEmbeddings(model="text-embedding-3-small", check_embedding_ctx_length=False)
store = InMemoryVectorStore.from_texts(notes, embeddings)
llm = ChatOpenAI(model="gpt-4.1-mini")

retriever = DiffRetriever(vectorstore=store, llm=llm, k=2)  # was: store.as_retriever()

context = retriever | (lambda documents: "\n\n".join(d.page_content for d in documents))
prompt = ChatPromptTemplate.from_template("Answer from these notes.\n\n{context}\n\n{question}")
chain = {"context": context, "question": RunnablePassthrough()} | prompt | llm | StrOutputParser()
print(chain.invoke("Why are my tomatoes black at the bottom?"))
