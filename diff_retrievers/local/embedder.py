"""A sentence-transformers BERT model (MiniLM, E5, BGE, GTE) as an embedder."""

import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import ctranslate2
import numpy as np
from tokenizers import Tokenizer

from diff_retrievers.hub import model_folder
from diff_retrievers.local.files import converted, settings, weights_identity
from diff_retrievers.models import Embedder, digest, with_prefixes
from diff_retrievers.runtime import Call
from diff_retrievers.vectors import Array, unit

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
_BATCH_TOKENS = 384  # small enough that even five hypotheticals spread over two cores


def local_embedder(
    model: str | os.PathLike[str] = DEFAULT_EMBEDDER,
    *,
    query_prefix: str | None = None,
    document_prefix: str | None = None,
    max_tokens: int | None = None,
) -> Embedder:
    """Load `model` by its Hugging Face name or from a folder. Vectors have unit length.

    Prefixes default to the model's own. Text beyond `max_tokens`, by default the model's limit,
    is not read.
    """
    folder = model_folder(model)
    workers = min(os.cpu_count() or 1, 8)
    encoder = ctranslate2.Encoder(
        converted(folder, "bert", None),
        compute_type="float32",  # int8 rounds differently on each kind of CPU
        inter_threads=workers,
        intra_threads=1,
    )
    limit = max_tokens or settings(folder, "sentence_bert_config.json").get("max_seq_length", 512)
    first_token_only = settings(folder, "1_Pooling/config.json").get("pooling_mode_cls_token")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(limit)

    def encode(batch: list[list[int]]) -> list[Array]:
        states = np.array(encoder.forward_batch(batch).last_hidden_state)
        return [
            rows[: 1 if first_token_only else len(ids)].mean(axis=0)
            for rows, ids in zip(states, batch, strict=True)
        ]

    def embed(texts: list[str]) -> Array:
        tokens = [tokenizer.encode(text[: 50 * limit]).ids for text in texts]
        order = sorted(range(len(tokens)), key=lambda index: -len(tokens[index]))
        batches = list(_batches([tokens[index] for index in order]))
        with ThreadPoolExecutor(workers) as pool:
            rows = [row for batch in pool.map(encode, batches) for row in batch]
        return unit(np.array(rows)[np.argsort(order)]) if rows else np.empty((0, 0), np.float32)

    prefixes = settings(folder, "config_sentence_transformers.json").get("prompts") or {}
    if re.search(r"\be5\b", os.fspath(model).lower()):  # E5's files do not state its prefixes
        prefixes = {"query": "query: ", "document": "passage: "}
    identity = digest(weights_identity(folder), limit)
    return with_prefixes(
        Embedder.symmetric(Call(embed), lambda: identity),
        prefixes.get("query", "") if query_prefix is None else query_prefix,
        prefixes.get("document", "") if document_prefix is None else document_prefix,
    )


def _batches(longest_first: list[list[int]]) -> Iterator[list[list[int]]]:
    start = 0
    while start < len(longest_first):
        size = max(1, _BATCH_TOKENS // len(longest_first[start]))
        yield longest_first[start : start + size]
        start += size
