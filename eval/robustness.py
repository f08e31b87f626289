"""The guard on partly wrong sets, on hypotheticals that switch the subject's name, and on typos."""

import random
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from diff_retrievers.evaluation import metrics
from diff_retrievers.evaluation.bench import Bench
from diff_retrievers.evaluation.methods import DEFAULT, score_method
from eval.settings import SEVEN, data_folder, save

COMPARED = ("hyde", "diff", "diff-guard-only", DEFAULT)


def misspelt(query: str) -> str:
    """Two neighbouring letters change places in half of the longer words."""
    draw = random.Random(query)

    def typo(word: re.Match[str]) -> str:
        text, at = word[0], draw.randrange(1, len(word[0]) - 1)
        return draw.choice([text, text[:at] + text[at + 1] + text[at] + text[at + 2 :]])

    return re.sub(r"[a-z]{5,}", typo, query)


def variants(bench: Bench) -> dict[str, Bench]:
    frequency = Counter(w for _, text in bench.dataset.passages for w in set(text.lower().split()))
    # A query's rarest word is usually its drug, gene or device.
    names = [
        min(re.findall(r"\w{3,}", q), key=lambda w: frequency[w.lower()]) for q in bench.queries
    ]
    neighbours, wrong = bench.neighbours(), bench.swapped().feedback

    def switched(row: int, text: str) -> str:
        return re.sub(re.escape(names[row]), names[neighbours[row]], text, flags=re.I)

    sets = {
        f"{count} of 5 off topic": [
            [*right[count:], *other[:count]]
            for right, other in zip(bench.feedback, wrong, strict=True)
        ]
        for count in (0, 2, 4)
    }
    sets["name switched"] = [
        [switched(row, text) for text in texts] for row, texts in enumerate(bench.feedback)
    ]
    sets["query repeated with its name switched, then off topic"] = [
        [f"{switched(row, bench.queries[row])} {text}" for text in texts]
        for row, texts in enumerate(wrong)
    ]
    typed = replace(
        bench.dataset, queries={i: misspelt(q) for i, q in bench.dataset.queries.items()}
    )
    benches = {name: replace(bench, feedback=feedback) for name, feedback in sets.items()}
    return benches | {"misspelt query": replace(bench, dataset=typed)}


def gains(bench: Bench) -> dict[str, float]:
    table = metrics.table({name: score_method(bench, name) for name in ("bare", *COMPARED)})
    return {name: table[name]["gain"] for name in COMPARED}


def main(data: Path) -> None:
    figures = {
        str(setting): {name: gains(bench) for name, bench in variants(setting.bench(data)).items()}
        for setting in (SEVEN[0], SEVEN[3])
    }
    save("robustness", figures)


if __name__ == "__main__":
    main(data_folder(__doc__))
