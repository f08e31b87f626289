"""The collections, encoders and recorded generators that the published figures use."""

import argparse
import json
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from diff_retrievers.evaluation.bench import Bench
from diff_retrievers.evaluation.output import write
from diff_retrievers.evaluation.setup import prepare
from diff_retrievers.local import local_embedder
from diff_retrievers.models import Embedder

RESULTS = Path(__file__).parent / "results"


@cache
def embedder(name: str) -> Embedder:
    if name == "E5":
        return local_embedder("intfloat/e5-base-v2", max_tokens=384)
    return local_embedder()


@dataclass(frozen=True)
class Setting:
    encoder: str
    collection: str
    generator: str

    def __str__(self) -> str:
        return f"{self.encoder}, {self.collection}, {self.generator}"

    def hypotheticals(self, data: Path) -> Path:
        return data / self.collection / "hypotheticals" / f"{self.generator}.jsonl"

    def bench(self, data: Path) -> Bench:
        return prepare(
            data / self.collection,
            Path(tempfile.gettempdir()),  # nothing is generated, so nothing is written
            needs_labels=True,
            hypotheticals=self.hypotheticals(data),
            embeddings=embedder(self.encoder),
        )[0]


SEVEN = (
    Setting("MiniLM", "scifact", "gpt-4.1"),
    Setting("MiniLM", "scifact", "qwen2.5-7b"),
    Setting("MiniLM", "scifact", "smollm2-360m"),
    Setting("MiniLM", "cranfield", "model-written"),
    Setting("E5", "scifact", "gpt-4.1"),
    Setting("E5", "scifact", "qwen2.5-7b"),
    Setting("E5", "cranfield", "model-written"),
)
SHORT_QUESTIONS = Setting("MiniLM", "nq-gold", "evouna")


def data_folder(description: str | None) -> Path:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that eval/README.md describes")
    return parser.parse_args().data


def save(name: str, figures: object) -> None:
    """Write results/<name>.json, rounded so that reruns differ only where results do."""
    rounded = json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 4))
    write(RESULTS / f"{name}.json", json.dumps(rounded, indent=1, ensure_ascii=False) + "\n")
