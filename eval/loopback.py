"""A scripted OpenAI-compatible server on loopback, for timing and for faults."""

import asyncio
import base64
import gc
import json
import multiprocessing
import re
import socket
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from aiohttp import web


@dataclass
class Answer:
    text: str = ""
    delay: float = 0.0
    """Seconds to the first token."""
    per_token: float = 0.0
    status: int = 200
    raw: str | None = None
    """A body to send as it is."""
    drop: bool = False
    tokenize: Callable[[str], list[str]] = re.compile(r"\s*\S+").findall


Script = Callable[[str], Answer]
"""From a prompt to one choice."""


def word_vector(text: str, dimensions: int = 64) -> np.ndarray:
    """A hashed bag of words: instant, and similar texts get similar vectors."""
    places = [zlib.crc32(word.encode()) % dimensions for word in re.findall(r"\w+", text.lower())]
    counts = np.bincount(places, minlength=dimensions) + 0.01
    return counts / np.linalg.norm(counts)


class Server:
    def __init__(self, script: Script) -> None:
        self.script = script
        self.requests: list[dict[str, Any]] = []
        self.usage = {"calls": 0, "input_tokens": 0, "output_tokens": 0}
        self.keeps_requests = True
        self.most_choices = 128
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=2048)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/v1"

    @contextmanager
    def in_thread(self) -> Iterator["Server"]:
        stop = threading.Event()
        thread = threading.Thread(target=lambda: asyncio.run(self._serve(stop)), daemon=True)
        thread.start()
        try:
            yield self
        finally:
            stop.set()
            thread.join()

    @contextmanager
    def in_process(self) -> Iterator["Server"]:
        self.keeps_requests = False
        process = multiprocessing.get_context("fork").Process(
            target=lambda: asyncio.run(self._serve(threading.Event())), daemon=True
        )
        gc.freeze()  # a child that collected the parent's clients would unhook the parent's sockets
        process.start()
        gc.unfreeze()
        try:
            yield self
        finally:
            process.kill()
            process.join()
            self._socket.close()

    async def _serve(self, stop: threading.Event) -> None:
        app = web.Application(client_max_size=2**26)
        app.router.add_post("/v1/chat/completions", self._complete)
        app.router.add_post("/v1/completions", self._complete)
        app.router.add_post("/v1/embeddings", self._embed)
        app.router.add_get("/v1/usage", self._usage)
        runner = web.AppRunner(
            app, handler_cancellation=True, shutdown_timeout=0.01, access_log=None
        )
        await runner.setup()
        await web.SockSite(runner, self._socket, backlog=2048).start()
        while not stop.is_set():
            await asyncio.sleep(0.02)
        await runner.cleanup()

    async def _usage(self, request: web.Request) -> web.Response:
        return web.json_response(self.usage)

    async def _embed(self, request: web.Request) -> web.Response:
        body = await request.json()
        texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
        vectors = [word_vector(text).astype("<f4") for text in texts]
        packed = body.get("encoding_format") == "base64"
        rows = [base64.b64encode(v.tobytes()).decode() if packed else v.tolist() for v in vectors]
        return web.json_response(
            {"data": [{"index": i, "embedding": row} for i, row in enumerate(rows)]}
        )

    async def _complete(self, request: web.Request) -> web.StreamResponse:
        body = await request.json()
        prompt = "\n".join(m["content"] for m in body.get("messages", [])) or "".join(
            body["prompt"]
        )
        if self.keeps_requests:
            self.requests.append(
                body | {"text": prompt, "key": request.headers.get("Authorization")}
            )
        answers = [self.script(prompt) for _ in range(min(body.get("n") or 1, self.most_choices))]
        first = answers[0]
        cap = body.get("max_completion_tokens") or body.get("max_tokens")
        choices = [answer.tokenize(answer.text)[:cap] for answer in answers]
        usage = {
            "prompt_tokens": len(first.tokenize(prompt)),
            "completion_tokens": sum(map(len, choices)),
        }
        usage["total_tokens"] = sum(usage.values())
        self.usage["calls"] += 1
        self.usage["input_tokens"] += usage["prompt_tokens"]
        if body.get("stream") and first.status == 200:
            return await self._stream(request, first, choices[0])
        # Billed in full even if the client hangs up, as providers do without streaming.
        self.usage["output_tokens"] += usage["completion_tokens"]
        await asyncio.sleep(first.delay + first.per_token * max(map(len, choices)))
        if first.drop and request.transport:
            request.transport.abort()
        if first.raw is not None:
            return web.Response(text=first.raw, content_type="application/json")
        if first.status != 200:
            error = {"message": first.text, "code": first.text, "type": first.text}
            return web.json_response(
                {"error": error}, status=first.status, headers={"retry-after-ms": "1"}
            )
        rows = [_choice(i, "message", "".join(tokens), "stop") for i, tokens in enumerate(choices)]
        return web.json_response(_envelope(rows) | {"usage": usage})

    async def _stream(
        self, request: web.Request, answer: Answer, tokens: list[str]
    ) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        clock = asyncio.get_running_loop().time
        start = clock() + answer.delay
        with suppress(ConnectionError):
            await response.prepare(request)
            for count, token in enumerate([*tokens, ""]):
                await asyncio.sleep(start + count * answer.per_token - clock())
                chunk = _envelope([_choice(0, "delta", token, None if token else "stop")])
                await response.write(f"data: {json.dumps(chunk)}\n\n".encode())
                self.usage["output_tokens"] += bool(token)
            await response.write(b"data: [DONE]\n\n")
        return response


def _choice(index: int, part: str, text: str, finish: str | None) -> dict[str, Any]:
    message = {"role": "assistant", "content": text}
    return {"index": index, part: message, "text": text, "finish_reason": finish, "logprobs": None}


def _envelope(choices: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "id": "1",
        "object": "chat.completion",
        "created": 0,
        "model": "scripted",
        "choices": choices,
    }
