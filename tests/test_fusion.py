import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from diff_retrievers import baselines, fuse


def normalised(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def by_the_objective(query, feedback, regularization, max_angle):
    """The paper's objective, solved in D × D."""
    q, f = normalised(query), normalised(feedback)
    s = f @ q
    r = f - np.outer(s, q)
    lengths = np.linalg.norm(r, axis=1)
    u = r / lengths[:, None]
    mad = max(np.median(abs(s - np.median(s))), 1e-4)
    a = 1 / (1 + np.exp(-((s - np.median(s)) / mad).clip(-500, 500)))
    strength, variance = r.mean(0) @ r.mean(0), ((r - r.mean(0)) ** 2).sum(1).mean()
    g = strength / (strength + variance / len(f)) * a.mean()
    tau = g * a
    delta = np.linalg.solve(regularization * np.eye(len(q)) + u.T * tau @ u, u.T @ (tau * lengths))
    angle = min(np.linalg.norm(delta), g * max_angle)
    return math.cos(angle) * q + math.sin(angle) * normalised(delta), angle, g, tau


@st.composite
def problems(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    count, width = draw(st.integers(1, 12)), draw(st.integers(3, 40))
    query = random.normal(size=width)
    return query, query * draw(st.floats(-1, 3)) + random.normal(size=(count, width)), random


@given(problems(), st.floats(0.01, 20), st.floats(0, math.pi))
def test_agrees_with_an_independent_solve(problem, regularization, max_angle):
    query, feedback, _ = problem
    found = fuse(query, feedback, regularization, max_angle)
    expected = by_the_objective(query, feedback, regularization, max_angle)
    for value, wanted in zip(vars(found).values(), expected, strict=True):
        np.testing.assert_allclose(value, wanted, atol=1e-8)


@given(problems(), st.floats(0, math.pi))
def test_result_is_a_unit_vector_within_the_cap(problem, max_angle):
    query, feedback, _ = problem
    fusion = fuse(query, feedback, max_angle=max_angle)
    assert np.linalg.norm(fusion.vector) == pytest.approx(1)
    assert fusion.vector @ normalised(query) == pytest.approx(math.cos(fusion.angle))
    assert fusion.angle <= fusion.confidence * max_angle + 1e-12


@given(problems(), st.integers(-200, 200))
def test_order_and_scale_do_not_matter(problem, exponent):
    query, feedback, random = problem
    scaled = random.permutation(feedback) * random.uniform(0.1, 10, (len(feedback), 1))
    changed = fuse(query * 10.0**exponent, scaled * 10.0**-exponent)
    np.testing.assert_allclose(changed.vector, fuse(query, feedback).vector, atol=1e-8)


@given(problems())
def test_rotates_with_its_inputs(problem):
    query, feedback, random = problem
    rotation = np.linalg.qr(random.normal(size=(len(query),) * 2))[0]
    rotated = fuse(query @ rotation, feedback @ rotation).vector
    np.testing.assert_allclose(rotated, fuse(query, feedback).vector @ rotation, atol=1e-8)


@pytest.mark.parametrize(
    "method", [fuse, baselines.hyde, baselines.dime(), *baselines.ABLATIONS.values()]
)
def test_a_padded_batch_equals_its_rows(method):
    random = np.random.default_rng(0)
    queries, feedback = random.normal(size=(150, 768)), random.normal(size=(150, 5, 768))
    sizes = random.integers(0, 6, 150)
    feedback[np.arange(5) >= sizes[:, None]] = 0
    rows = [method(q, f[:size]).vector for q, f, size in zip(queries, feedback, sizes, strict=True)]
    np.testing.assert_allclose(method(queries, feedback).vector, rows, atol=1e-9)


@pytest.mark.parametrize("feedback", [[], [[5, 0, 0]], [[-1, 0, 0]], [[0, 0, 0]], np.empty((0, 3))])
def test_feedback_that_adds_nothing_leaves_the_query(feedback):
    fusion = fuse([2, 0, 0], feedback)
    assert fusion.vector.tolist() == [1, 0, 0]
    assert fusion.angle == 0


@pytest.mark.parametrize("count", [1, 4])
def test_one_or_identical_items(count):
    fusion = fuse([1, 0], [[0.6, 0.8]] * count)
    assert fusion.confidence == pytest.approx(0.5)
    assert fusion.angle == pytest.approx(0.8 * count / 4 / (1 + count / 4))


def test_float32_stays_float32_and_inputs_stay_unchanged():
    query, *feedback = vectors = np.random.default_rng(0).normal(size=(6, 32)).astype("f4")
    before = vectors.copy()
    vector = fuse(query, feedback).vector
    assert vector.dtype == np.float32
    np.testing.assert_allclose(vector, fuse(query.tolist(), before[1:].tolist()).vector, atol=1e-5)
    np.testing.assert_array_equal(vectors, before)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([math.nan, 1], [[1, 0]]), "query contains NaN"),
        (([1, 1], [[math.inf, 0]]), "feedback contains NaN"),
        (([0, 0], [[1, 0]]), "zero vector"),
        (([1, 0], [[1, 0, 0]]), "2 dimensions but feedback has 3"),
        (([1, 0], [[1, 0], [1]]), "equal dimensions"),
        (([1, 0], [1, 0]), "expected"),
        (("text", [[1, 0]]), "numeric"),
        (([1, 0], [[0, 1]], 0), "regularization"),
        (([1, 0], [[0, 1]], 1, 60), "radians"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        fuse(*arguments)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        (baselines.hyde_langchain, [0, 1, 0]),
        (baselines.hyde_llamaindex, [1, 1, 0]),
        (baselines.hyde_mean, [0.3, 0.5, 0.4]),
        (baselines.hyde, [1.6, 1, 0.8]),
        (baselines.rocchio(0.2), [0.86, 0.1, 0.08]),
        (baselines.orthogonal(2), [1, 1, 0.8]),
    ],
)
def test_baselines_follow_their_formulas(method, expected):
    vector = method([3, 0, 0], [[0, 2, 0], [3, 0, 4]]).vector
    np.testing.assert_allclose(vector, normalised(np.array(expected)))


def test_dime_and_eclipse_keep_the_important_coordinates():
    query, feedback = [1, 1, 1, 1], [[4, 3, 2, 1]]
    assert (baselines.dime(0.5)(query, feedback).vector > 0).tolist() == [1, 1, 0, 0]
    eclipse = baselines.eclipse(np.array([1.0, 0, 0, 0]), 0.5)
    assert (eclipse(query, feedback).vector > 0).tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize("ablation", baselines.ABLATIONS.values())
def test_each_ablation_changes_the_result(ablation):
    query, *feedback = np.random.default_rng(0).normal(1, size=(6, 16))
    full = fuse(query, feedback, max_angle=0.1).vector
    assert not np.allclose(ablation(query, feedback, max_angle=0.1).vector, full)
