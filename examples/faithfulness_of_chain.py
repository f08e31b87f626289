"""Measures how faithful an app's own prompt and LLM are. Writes to ./faithfulness."""

from pathlib import Path

from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI, OpenAIEmbeddings

from diff_retrievers.evaluation import faithfulness

here = Path(__file__).parent
llm = ChatOpenAI(model="gpt-4.1-mini")
prompt = ChatPromptTemplate(
    [("system", "You write short household advice."), ("user", "{question}")]
)

results = faithfulness(
    here / "corpus",
    questions=here / "questions.csv",
    llm=llm,
    prompt=prompt,
    n_hypotheticals=2,
    embeddings=OpenAIEmbeddings(model="text-embedding-3-small", check_embedding_ctx_length=False),
    judge=llm,  # leave out for the keyless local judge
    out="faithfulness",
)
print(results["verdict"]["headline"], results["verdict"]["detail"])
