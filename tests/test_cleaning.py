import pytest
from hypothesis import given
from hypothesis import strategies as st

from diff_retrievers.cleaning import MAX_CHARACTERS, clean, cut

TEXT = "Calcium prevents rot."


@pytest.mark.parametrize(
    "reply",
    [
        f"<think>hm</think>\n{TEXT}",
        f"The user wants a passage.</think>{TEXT}",
        f"{TEXT}<think>and then",
        f"Sure! Here is a passage on tomatoes:\n\n{TEXT}",
        f"Here's a short passage that answers it. {TEXT}",
        f"**Passage:** {TEXT}\nLet me know if you need more.",
        f"```text\n{TEXT}\n```",
        f"I don't have information on your garden. However, {TEXT}",
    ],
)
def test_only_the_answer_is_kept(reply):
    assert clean([reply]) == ([TEXT], [])


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("I'm sorry, but I can’t help with that.", "refusal"),
        ("As an AI language model, I have no garden.", "refusal"),
        ("I cannot assist.", "refusal"),
        ("抱歉，我无法回答。", "refusal"),
        ("<think>never finished", "empty"),
        (" ... ", "empty"),
        ("calcium  prevents ROT.", "duplicate"),
    ],
)
def test_junk_is_dropped_with_its_reason(reply, reason):
    assert clean([TEXT, reply]) == ([TEXT], [reason])


@pytest.mark.parametrize(
    "text",
    [
        "I Can't Get No Satisfaction is a song of 1965.",
        "Sorry is a board game.",
        "Surely the best cure is calcium.",
        "As an AI researcher, she studied retrieval.",
    ],
)
def test_passages_that_resemble_junk_stay_whole(text):
    assert clean([text]) == ([text], [])


def test_cut_counts_words_in_any_script():
    assert cut("one two\nthree four", 3) == "one two\nthree"
    assert cut("番茄底部腐烂是缺钙", 2) == "番茄底部"


@given(st.lists(st.text(st.characters(), max_size=50) | st.just("word " * 2000)))
def test_every_reply_is_accounted_for(replies):
    texts, dropped = clean(replies)
    assert len(texts) + len(dropped) == len(replies)
    assert all(0 < len(text.encode().decode()) <= MAX_CHARACTERS for text in texts)
