"""Four propositions about HyDE on a synthetic sphere, with DIFF beside it.

Each of 8 companies has one document in 32 dimensions. A query leans from its document towards
the corpus centroid, and a von Mises-Fisher generator stands in for the LLM.
"""

import numpy as np
from scipy.stats import vonmises_fisher

from diff_retrievers import baselines, fuse
from diff_retrievers.fusion import PRF_MAX_ANGLE
from diff_retrievers.vectors import Array, dot, unit
from eval.settings import save

DIMENSIONS, SECTORS, COMPANIES, QUERIES = 32, 4, 8, 4000
SHIFT = 75  # degrees
# Concentrations. The generator's gives one sample a cosine of about 0.34 with its centre.
COMPANY, QUERY, NOISY, FAITHFUL = 120, 350, 12, 200

random = np.random.default_rng(0)


def around(centre: Array, concentration: float, *shape: int) -> Array:
    return vonmises_fisher(centre, concentration).rvs(shape, random_state=random)


sectors = unit(random.normal(size=(SECTORS, DIMENSIONS)))
documents = np.vstack([around(sector, COMPANY, COMPANIES // SECTORS) for sector in sectors])
gold = np.arange(QUERIES) % COMPANIES


def near(centres: Array, companies: Array, concentration: float, count: int) -> Array:
    """For each query, `count` samples around the centre of its company."""
    samples = np.empty((QUERIES, count, DIMENSIONS))
    for company, centre in enumerate(centres):
        rows = companies == company
        samples[rows] = around(centre, concentration, int(rows.sum()), count)
    return samples


def queries(degrees: float) -> Array:
    angle = np.radians(degrees)
    centres = unit(np.cos(angle) * documents + np.sin(angle) * unit(documents.mean(axis=0)))
    return near(centres, gold, QUERY, 1)[:, 0]


def generated(concentration: float, count: int, p: float = 0) -> Array:
    wrong = (gold + random.integers(1, COMPANIES, QUERIES)) % COMPANIES
    return near(documents, np.where(random.random(QUERIES) < p, wrong, gold), concentration, count)


def recall(vectors: Array) -> float:
    return float(((vectors @ documents.T).argmax(axis=1) == gold).mean())


def compared(query: Array, feedback: Array, measure=recall) -> dict[str, float]:
    hyde, diff = baselines.hyde_mean(query, feedback), fuse(query, feedback)
    return {"bare": measure(query), "hyde": measure(hyde.vector), "diff": measure(diff.vector)}


def mixed(query: Array, feedback: Array, **cap: float) -> dict[str, float]:
    figures = {
        f"alpha {alpha}": recall(baselines.rocchio(alpha)(query, feedback).vector)
        for alpha in (0, 0.25, 0.5, 0.75, 1)
    }
    return figures | {"diff": recall(fuse(query, feedback, **cap).vector)}


def propositions() -> dict[str, dict]:
    def error(vectors: Array) -> float:
        return float(1 - dot(vectors, documents[gold]).mean())

    query = queries(SHIFT)
    retrieved = documents[np.argsort(-query @ documents.T)[:, :3]]
    return {
        "recall by shift": {
            shift: compared(queries(shift), generated(FAITHFUL, 5)) for shift in (0, 45, 60, 75, 85)
        },
        "error by k": {k: compared(query, generated(NOISY, k), error) for k in (1, 5, 20, 40, 80)},
        "recall by p": {p: compared(query, generated(FAITHFUL, 20, p)) for p in (0, 0.25, 0.5, 1)},
        "recall by source": {
            "generated": mixed(query, generated(NOISY, 5)),
            "retrieved": mixed(query, retrieved, max_angle=PRF_MAX_ANGLE),
        },
    }


if __name__ == "__main__":
    save("laboratory", propositions())
