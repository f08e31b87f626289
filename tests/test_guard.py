"""The guard with real encoders. All texts are model-written."""

from functools import cache

import pytest

from diff_retrievers import DiffRetriever
from diff_retrievers.local import local_embedder
from diff_retrievers.models import LLM, Reply
from diff_retrievers.runtime import Call

embedder = cache(local_embedder)
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ROT = [
    "Blossom end rot turns the bottom of tomatoes black. It is caused by a lack of calcium.",
    "Tomatoes rot at the bottom when uneven watering keeps calcium from reaching the fruit.",
    "A dark, sunken patch on the bottom of a tomato is blossom end rot, not an infection.",
]
BLIGHT = [
    "Potato blight spreads in warm, wet weather and turns the leaves brown within days.",
    "Late blight is a water mould that destroys potato foliage and then the tubers.",
]
SCANS = [
    "Magnetic resonance imaging uses a strong magnet and radio waves to picture soft tissue.",
    "In magnetic resonance imaging, protons aligned by a magnet emit signals as they relax.",
]
CHINESE = ["番茄底部变黑是脐腐病，主要原因是缺钙和浇水不均。", "缺钙会使西红柿果实底部腐烂发黑。"]
JAPANESE = [
    "トマトの底が黒くなるのは尻腐れ症で、カルシウム不足が原因です。",
    "尻腐れ症のトマトは底が黒く腐ります。",
]


def explain(query, texts, *model, **options):
    llm = LLM(Call(lambda _: Reply(texts)), str)
    found = DiffRetriever(
        llm=llm, embed=embedder(*model), search=lambda *_: [], n_hypotheticals=1, **options
    )
    return found.explain(query)


@pytest.mark.parametrize(
    ("query", "texts"),
    [
        ("why do tomatoes rot at the bottom", ROT),
        ("why do tomatos rott at teh botom", ROT),
        ("tomatoes", ROT),
        ("BER", ROT),
        ("How does an MRI work?", SCANS),
    ],
)
def test_good_hypotheticals_are_trusted(query, texts):
    record = explain(query, texts)
    assert max(record.trust) > 0.7
    assert record.angle > 0.2


@pytest.mark.parametrize(
    ("query", "texts"),
    [
        ("西红柿底部为什么会变黑？", CHINESE),
        ("トマトの底が黒くなるのはなぜですか", JAPANESE),
        ("西红柿底部为什么会变黑？", ROT),
        ("Warum faulen meine Tomaten von unten?", ROT),
        ("¿Por qué se pudren los tomates por abajo?", ROT),
        ("why do tomatoes rot at the bottom", CHINESE),
    ],
)
def test_other_languages_are_judged_by_their_subject(query, texts):
    assert min(explain(query, texts, MULTILINGUAL).trust) > 0.7
    assert max(explain(query, SCANS, MULTILINGUAL).trust) < 0.1


def test_a_set_that_agrees_on_the_wrong_subject_leaves_the_query_alone():
    query = "why do tomatoes rot at the bottom"
    record = explain(query, BLIGHT)
    assert record.angle == 0
    assert record.distrusted[0].startswith("off topic: lacks tomatoes, rot, bottom")
    assert explain(query, BLIGHT, guard=False).angle > 0.2


def test_wrong_samples_among_right_ones_are_left_out():
    query = "why do tomatoes rot at the bottom"
    record = explain(query, [*ROT[:2], *BLIGHT, SCANS[0]])
    assert set(record.distrusted) == {2, 3, 4}
    assert record.vector == pytest.approx(explain(query, ROT[:2]).vector, abs=1e-5)


@pytest.mark.parametrize(
    ("sentence", "right", "wrong"),
    [
        ("the gross margin that {} reported last quarter", "Nokia", "Ericsson"),
        ("the usual daily dose of {} for adults with pain", "Advil", "Tylenol"),
        ("the winner of the football world cup in {}", "2014", "2018"),
    ],
)
def test_a_switched_name_is_noticed(sentence, right, wrong):
    texts = [f"This report covers {sentence.format(name)}." for name in (right, wrong)]
    record = explain(f"What was {sentence.format(right)}?", texts)
    assert record.distrusted == {1: f"may be about something else: never names {right.lower()}"}
    assert record.weights[1] == 0


def test_a_set_that_repeats_the_query_with_another_subject_is_doubted():
    query = "does ibuprofen raise blood pressure in older adults"
    sentences = ["{} may raise blood pressure in older adults.", "{} raises blood pressure a bit."]
    record = explain(query, [sentence.format("Naproxen") for sentence in sentences])
    assert record.distrusted[1] == "may be about something else: has another word for ibuprofen"
    assert max(record.trust) <= 0.25
    assert explain(query, [sentence.format("Ibuprofen") for sentence in sentences]).distrusted == {}
