import json
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from diff_retrievers.cli import main
from diff_retrievers.evaluation import beir
from eval.loopback import Answer
from tests.doubles import QUERY, eventually, write

EXAMPLES = Path(__file__).parents[1] / "examples"
CORPUS = EXAMPLES / "corpus"
LABELLED = [CORPUS, "--questions", EXAMPLES / "questions.csv"]


@pytest.fixture
def run(server, capsys):
    def command(*arguments):
        models = [f"--{role}{flag}" for role in ("llm", "embedder") for flag in urls]
        return main([*map(str, arguments), *models]), "".join(capsys.readouterr())

    urls = ["=scripted", f"-url={server.url}"]
    return command


def test_search_with_the_real_local_models_and_then_offline(capsys):
    question = "Why are my tomatoes black at the bottom?"
    assert main(["search", str(CORPUS), question, "-k", "2", "--json", "--compare"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["results"][0]["source"] == found["bare"][0]["source"] == "tomatoes.md"
    assert (len(found["results"]), found["fallback"]) == (2, None)
    assert len(found["hypotheticals"]) >= 3

    program = """if True:
        import sys
        from diff_retrievers.cli import main
        def refuse(event, _):
            assert event not in {"socket.connect", "socket.getaddrinfo"}, "went online"
        sys.addaudithook(refuse)
        sys.modules["torch"] = None
        sys.exit(main(sys.argv[1:]))
    """
    command = [sys.executable, "-c", program, "search", CORPUS, question, "-n1", "--max-words=4"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("1. tomatoes.md")
    assert "Indexing" not in done.stderr


@pytest.mark.parametrize("flags", [[], ["--explain", "--compare"], ["--json"]])
def test_escapes_and_markup_stay_text(flags, run, server, tmp_path):
    nasty = "\x1b]0;title\x07 [red]x[/bold]"
    (tmp_path / "\x1b[2J.txt").write_text(nasty)
    (tmp_path / "\x1b[2J.jpg").touch()
    server.script = lambda prompt: Answer(nasty + write(prompt))
    status, printed = run("search", tmp_path, QUERY + nasty, *flags)
    assert status == 0
    assert "[red]x[/bold]" in printed
    assert not {"\x1b", "\x07"} & set(printed)


def test_a_key_goes_only_where_it_is_sent_and_is_never_printed(run, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai")
    monkeypatch.setenv("MY_KEY", "sk-mine")
    run("search", CORPUS, QUERY, "-n1")
    server.script = lambda _: Answer("wrong key sk-mine", status=401)
    status, printed = run("search", CORPUS, QUERY, "-n1", "--llm-key-env", "MY_KEY")
    assert [request["key"] for request in server.requests] == ["Bearer none", "Bearer sk-mine"]
    assert status == 2
    assert "wrong key [key]" in printed
    assert "sk-mine" not in printed


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["search", "nowhere", QUERY], "nowhere is not a folder"),
        (["search", CORPUS, " "], "the question is empty"),
        (["search", CORPUS, "x" * 200_000], "the limit is 100,000"),
        (["search", CORPUS, QUERY, "-n", 10**9], "from 1 to 100"),
        (["eval", "nowhere", "--out", "out"], "no file or folder"),
        (["eval", *LABELLED, "--out", "out", "--methods", "hide"], "unknown methods"),
    ],
)
def test_errors_are_one_clear_line(arguments, cause, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, printed = run(*arguments)
    assert status == 2
    assert cause in printed.splitlines()[-1]


def test_a_failed_download_names_its_address(run, server, tmp_path, monkeypatch):
    monkeypatch.setattr(beir, "URL", server.url + "/{name}.zip")
    status, printed = run("eval", "scifact", "--out", tmp_path)
    assert status == 2
    assert printed.endswith("(from 127.0.0.1, path /v1/scifact.zip)\n")


def test_eval_states_its_cost_first_and_never_overwrites_unasked(run, tmp_path, server):
    status, printed = run("eval", *LABELLED, "--out", tmp_path)
    assert status == 0
    assert printed.index("Too few queries to tell") > printed.index("hyde-langchain")
    assert "60 LLM calls" in printed
    assert run("eval", *LABELLED, "--out", tmp_path)[0] == 2
    status, printed = run("tune", *LABELLED, "--out", tmp_path, "--overwrite")
    assert (status, len(server.requests)) == (0, 60)
    assert "retriever = " in printed


def test_keyless_faithfulness_sets_the_exit_status(server, tmp_path):
    """The scripted LLM writes about tomatoes, whatever it is asked."""
    command = ["faithfulness", *LABELLED, "--out", tmp_path, "-n1", "--overwrite"]
    command = [*map(str, command), "--llm=scripted", f"--llm-url={server.url}", "--max-off-topic"]
    assert [main([*command, limit]) for limit in ("0.5", "1")] == [1, 0]


def test_ctrl_c_ends_a_run_cleanly(server, tmp_path):
    server.script = lambda prompt: Answer(write(prompt), delay=600 * ("holiday" in prompt))
    flags = [f"--{r}{f}" for r in ("llm", "embedder") for f in ("=m", f"-url={server.url}")]
    command = [sys.executable, "-m", "diff_retrievers", "eval", *LABELLED, "--out", tmp_path]
    saved = tmp_path / "hypotheticals.jsonl"
    handling = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # background jobs ignore it
    with subprocess.Popen([*command, *flags], preexec_fn=handling) as process:
        others_saved = eventually(
            lambda: saved.exists() and saved.read_text().count("\n") == 11, 90
        )
        process.send_signal(signal.SIGINT)
    assert (others_saved, process.returncode) == (True, 130)


def test_the_installed_command_gives_help():
    command = [Path(sys.executable).with_name("diff-retrievers"), "--help"]
    assert "faithfulness" in subprocess.check_output(command, text=True)
