"""The real keyless models, against transformers as an independent implementation."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

from diff_retrievers.hub import model_folder
from diff_retrievers.local import DEFAULT_EMBEDDER, DEFAULT_LLM, local_embedder, local_llm

TEXTS = ["A short one.", "Wörter über Tomaten. " * 200, "", "A sentence of middling length, this."]


def test_the_embedder_agrees_with_transformers():
    folder = model_folder(DEFAULT_EMBEDDER)
    inputs = AutoTokenizer.from_pretrained(folder)(
        TEXTS, padding=True, truncation=True, max_length=256, return_tensors="pt"
    )
    with torch.inference_mode():
        states = AutoModel.from_pretrained(folder)(**inputs).last_hidden_state
    expected = torch.nn.functional.normalize((states * inputs["attention_mask"][..., None]).sum(1))
    np.testing.assert_allclose(local_embedder(folder)(TEXTS), expected, atol=1e-4)


def test_prefixes_tell_queries_from_documents():
    plain, prefixed = local_embedder(), local_embedder(query_prefix="q: ", document_prefix="d: ")
    found = [prefixed.query.blocking("rot"), prefixed(["rot"])[0]]
    np.testing.assert_allclose(found, plain(["q: rot", "d: rot"]), atol=1e-5)


def test_the_llm_goes_on_with_a_sequence():
    llm = local_llm(temperature=0.01, max_tokens=30)
    assert "Thursday" in llm("List the days of the week, starting with Monday.")


def test_a_program_can_exit_while_the_llm_is_writing():
    program = """if True:
        import time
        from diff_retrievers.local import local_llm
        from diff_retrievers.runtime import in_thread
        llm = local_llm(max_tokens=2000)
        in_thread(lambda: llm("Write a long story."))
        time.sleep(1)
    """
    assert subprocess.run([sys.executable, "-c", program], timeout=120).returncode == 0


def test_a_model_of_the_wrong_kind_is_named():
    with pytest.raises(ValueError, match="not a plain bert model"):
        local_embedder(DEFAULT_LLM)
