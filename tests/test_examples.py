"""Runs every example, and every Python sample and command in the manual."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

from diff_retrievers.cli import main
from eval.frameworks import KEY, LangChainEmbeddings, LlamaEmbedding, langchain_chat, llama_chat
from eval.loopback import Answer
from tests.apps import langchain_store, llama_index_of
from tests.doubles import embed, write
from tests.evaluation.scripted_judge import judge

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PRINTS = {
    "langchain_rag.py": "calcium",
    "llama_index_engine.py": "tomatoes.md",
    "openai_chroma.py": "tomatoes.md",
    "faithfulness_of_chain.py": "off topic for",
    "monitor_live_queries.py": "off topic for",
}


@pytest.fixture(autouse=True)
def a_users_shell(server, monkeypatch, tmp_path):
    server.script = lambda prompt: Answer((judge if "input: {" in prompt else write)(prompt))
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", sorted(path.name for path in ROOT.glob("examples/*.py")))
def test_example(name, capsys):
    runpy.run_path(f"examples/{name}")
    assert PRINTS[name] in capsys.readouterr().out


def samples(language):
    return [
        pytest.param(code, id=f"{page.name}-{number}")
        for page in PAGES
        for number, code in enumerate(
            re.findall(f"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)
        )
    ]


@pytest.mark.parametrize("code", samples("python"))
def test_python_sample(code, server):
    """Samples take the reader's own app as given."""
    app = {
        "llm": (llama_chat if "llama_index" in code else langchain_chat)(server.url),
        "store": langchain_store(),
        "embeddings": LangChainEmbeddings(embed),
        "index": llama_index_of(),
        "embed_model": LlamaEmbedding(embed=embed),
    }
    exec(code, app)
    if retriever := app.get("retriever"):
        ask = getattr(retriever, "invoke", None) or retriever.retrieve
        assert ask("why do tomatoes rot")


COMMANDS = {
    line.partition(" #")[0].strip()
    for sample in samples("sh")
    for line in sample.values[0].replace("\\\n", " ").splitlines()
    if line.startswith("diff-retrievers ")
}


@pytest.mark.parametrize("command", sorted(COMMANDS))
def test_command(command, server):
    """The loopback server stands in for the LLM, which would take minutes."""
    command = re.sub(r"https?://\S+", server.url, command)
    assert main([*shlex.split(command)[1:], "--llm=scripted", f"--llm-url={server.url}"]) == 0
