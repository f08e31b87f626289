"""A small Llama-architecture chat model (SmolLM2) as an LLM."""

import atexit
import os
import threading
import time

import ctranslate2
from jinja2.sandbox import SandboxedEnvironment
from tokenizers import Tokenizer

from diff_retrievers.hub import model_folder
from diff_retrievers.local.files import converted, settings, weights_identity
from diff_retrievers.models import LLM, Reply, Request, digest
from diff_retrievers.runtime import Call

DEFAULT_LLM = "HuggingFaceTB/SmolLM2-360M-Instruct"

_busy = threading.Lock()  # one generation takes all the cores
_exiting = threading.Event()


@atexit.register
def _stop() -> None:
    """Python aborts if it exits while an abandoned call is still in native code."""
    _exiting.set()
    _busy.acquire(timeout=10)


def local_llm(
    model: str | os.PathLike[str] = DEFAULT_LLM, *, max_tokens: int = 48, temperature: float = 0.7
) -> LLM:
    """Load `model` by its Hugging Face name or from a folder. Samples are written in one batch."""
    folder = model_folder(model)
    generator = ctranslate2.Generator(
        converted(folder, "llama", "int8"), intra_threads=min(os.cpu_count() or 1, 8)
    )
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    chat = settings(folder, "tokenizer_config.json")
    if "chat_template" not in chat:
        raise ValueError(f"{model} has no chat template; use an instruction-tuned model")
    template = SandboxedEnvironment(trim_blocks=True, lstrip_blocks=True).from_string(
        chat["chat_template"]
    )
    config = settings(folder, "config.json")
    special = [token.content for token in tokenizer.get_added_tokens_decoder().values()]

    def as_text(content: str) -> str:
        for token in special:  # a query must not be able to end its turn in the chat
            content = content.replace(token, " ")
        return content

    def complete(request: Request) -> Reply:
        deadline = time.monotonic() + (request.timeout or float("inf"))
        messages = [{"role": role, "content": as_text(text)} for role, text in request.messages]
        prompt = template.render(chat, messages=messages, add_generation_prompt=True)
        tokens = tokenizer.encode(prompt, add_special_tokens=False).tokens
        if len(tokens) + max_tokens > config["max_position_embeddings"]:
            raise ValueError(f"the prompt of {len(tokens)} tokens exceeds the context length")
        with _busy:
            if time.monotonic() > deadline:
                raise TimeoutError("the model was busy with other queries")
            [result] = generator.generate_batch(
                [tokens],
                num_hypotheses=request.n,
                max_length=min(max_tokens, 2 * (request.max_words or max_tokens)),
                sampling_topk=40,
                sampling_temperature=temperature,
                include_prompt_in_result=False,
                end_token=chat["eos_token"],
                callback=lambda _: time.monotonic() > deadline or _exiting.is_set(),
            )
        samples = result.sequences_ids
        return Reply(tokenizer.decode_batch(samples), len(tokens), sum(map(len, samples)))

    identity = digest(weights_identity(folder), max_tokens, temperature)
    return LLM(Call(complete), lambda: identity, prefers_n=True)
