import os
import socket
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest
from hypothesis import settings

from eval.loopback import Answer, Server
from tests.doubles import eventually, write

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")
os.environ |= {"ANONYMIZED_TELEMETRY": "False", "LANGSMITH_TRACING": "false"}


@pytest.fixture(scope="session")
def converted_models(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, converted_models, monkeypatch):
    """An empty cache for each test, but for the models, which take seconds to convert."""
    folder = tmp_path_factory.mktemp("cache")
    (folder / "models").symlink_to(converted_models)
    monkeypatch.setenv("DIFF_RETRIEVERS_CACHE", str(folder))
    return folder


@pytest.fixture
def server():
    with Server(lambda prompt: Answer(write(prompt))).in_thread() as running:
        yield running


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("TEST_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def chroma_port(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    chroma, folder = Path(sys.executable).with_name("chroma"), tmp_path_factory.mktemp("chroma")
    command = [chroma, "run", "--path", folder, "--host", "127.0.0.1", "--port", str(port)]

    def listens():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            assert eventually(listens, 60)
            yield port
        finally:
            process.kill()


@pytest.fixture(scope="session")
def postgres_url():
    if not (url := os.environ.get("TEST_POSTGRES_URL")):
        pytest.skip("set TEST_POSTGRES_URL to a PostgreSQL server with pgvector")
    with psycopg.connect(url) as connection:  # under a lock, since tests run in parallel
        connection.execute("SELECT pg_advisory_xact_lock(1); CREATE EXTENSION IF NOT EXISTS vector")
    return url
