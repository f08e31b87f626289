"""A tiny model-written corpus, a scripted writer and a bag-of-words embedder."""

import time
import zlib

import numpy as np

from diff_retrievers import DiffRetriever, Hit
from eval.loopback import word_vector

QUERY = "why do tomatoes rot at the bottom"
TOPICS = [
    "blossom end rot in tomatoes comes from a lack of calcium and uneven watering",
    "tomatoes ripen fastest in a warm sunny greenhouse",
    "a worn bicycle chain skips on the cassette",
    "bleed a radiator that is cold at the top",
    "why do windows stream with water in the morning",
    "feed a sourdough starter with flour and water",
    "season cast iron with a thin coat of oil",
    "index funds charge low fees",
]
ENDINGS = "soil roots fruit summer mulch pots leaves drought cells growth rain heat".split()
# Two tenants hold every topic, in more passages than one search fetches. No two score alike.
PASSAGES = [
    (f"{topic} {'note ' * (n // 8)}{'more ' * (n % 8)}{n}", "ab"[n // 8 % 2])
    for n, topic in enumerate(TOPICS * 16)
]


def write(prompt):
    """An on-topic passage that depends on the prompt alone, as at temperature 0."""
    mark = zlib.crc32(prompt.encode())
    ending = f"{ENDINGS[mark % 12]} {ENDINGS[mark // 12 % 12]} {mark}"
    return f"Tomatoes rot at the bottom from a lack of calcium and uneven watering: {ending}."


def embed(texts):
    return [word_vector(text, 256).tolist() for text in texts]


_VECTORS = np.array(embed([text for text, _ in PASSAGES]))


def search(vector, k, tenant=None):
    scores = _VECTORS @ vector
    rows = [row for row in np.argsort(-scores) if tenant in (None, PASSAGES[row][1])][:k]
    return [Hit(PASSAGES[r][0], str(r), scores[r], {"tenant": PASSAGES[r][1]}) for r in rows]


def retriever(llm=write, **options):
    return DiffRetriever(**{"llm": llm, "embed": embed, "search": search} | options)


class Counted:
    """A function that keeps its arguments."""

    def __init__(self, function=write):
        self._function, self.calls = function, []

    def __call__(self, *arguments):
        self.calls.append(arguments)
        return self._function(*arguments)


def raising(error):
    def call(*_):
        raise error

    return call


def eventually(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


async def either(mode, target, method, *arguments, **keywords):
    """Call `method`, or its async twin."""
    if mode == "sync":
        return getattr(target, method)(*arguments, **keywords)
    return await getattr(target, f"a{method}")(*arguments, **keywords)


MODES = ["sync", "async"]
