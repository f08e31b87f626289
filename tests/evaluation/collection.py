"""A synthetic collection in which each query's subject is named only by its hypotheticals."""

import json
import random

from diff_retrievers.evaluation import Dataset

COUNT = 40
_random = random.Random(0)


def _words(count):
    return " ".join("".join(_random.choices("bcdfghklmnprstvz", k=8)) for _ in range(count))


_ASKED = [_words(3) for _ in range(COUNT)]
_FACTS = [_words(8) for _ in range(COUNT)]
QUERIES = {f"q{n}": f"what is {asked}" for n, asked in enumerate(_ASKED)}
# A decoy has more of the query's words than the relevant passage has.
PASSAGES = {f"d{n}": f"The {_ASKED[n][:17]} is {_FACTS[n]}." for n in range(COUNT)} | {
    f"decoy{n}": f"The {_ASKED[n]} is {_words(5)}." for n in range(COUNT)
}
HYPOTHETICALS = {
    f"q{n}": [f"The {_ASKED[n]} is {_FACTS[n][9 * i :]}." for i in range(3)] for n in range(COUNT)
}


def dataset(**changes):
    relevant = {f"q{n}": {f"d{n}": 1} for n in range(COUNT)}
    fields = {"queries": QUERIES, "passages": list(PASSAGES.items()), "relevant": relevant}
    return Dataset(**fields | changes)


def knowing_llm(prompt):
    id_ = next(id_ for id_, query in QUERIES.items() if query in prompt)
    return f"{HYPOTHETICALS[id_][0]} {len(prompt)}"


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_recording(path, texts=HYPOTHETICALS, correct=()):
    rows = [{"query_id": i, "query": QUERIES[i], "texts": t} for i, t in texts.items()]
    for row, labels in zip(rows, correct, strict=False):
        row["correct"] = labels
    return write_lines(path, rows)
