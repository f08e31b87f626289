"""Builds the models that the command line names. Text leaves the machine only for a given URL."""

import os
from argparse import Namespace
from typing import Any
from urllib.parse import urlparse

from diff_retrievers.extras import needs_extra
from diff_retrievers.local import DEFAULT_EMBEDDER, DEFAULT_LLM, local_embedder, local_llm
from diff_retrievers.models import LLM, Embedder, with_prefixes


def llm(arguments: Namespace, role: str = "llm") -> LLM:
    if client := _client(arguments, role):
        from diff_retrievers.openai import openai_llm

        return openai_llm(client, getattr(arguments, role))
    return local_llm(getattr(arguments, role) or DEFAULT_LLM)


def embedder(arguments: Namespace) -> Embedder:
    query, document = arguments.query_prefix, arguments.document_prefix
    if client := _client(arguments, "embedder"):
        from diff_retrievers.openai import openai_embedder

        return with_prefixes(
            openai_embedder(client, arguments.embedder), query or "", document or ""
        )
    return local_embedder(
        arguments.embedder or DEFAULT_EMBEDDER, query_prefix=query, document_prefix=document
    )


def _client(arguments: Namespace, role: str) -> Any:
    url, variable = getattr(arguments, f"{role}_url"), getattr(arguments, f"{role}_key_env")
    if not url:
        return None
    if not getattr(arguments, role):
        raise ValueError(f"--{role}-url needs --{role}, the model's name on that server")
    if urlparse(url).scheme not in {"http", "https"}:
        raise ValueError(f"--{role}-url must start with http:// or https://")
    if not variable and urlparse(url).hostname == "api.openai.com":  # no other host gets that key
        variable = "OPENAI_API_KEY"
    if variable and not os.environ.get(variable):
        raise ValueError(f"the environment variable for the {role}'s key is not set")
    with needs_extra("openai"):
        from openai import OpenAI

    return OpenAI(base_url=url, api_key=os.environ[variable] if variable else "none")
