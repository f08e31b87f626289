"""Turns raw replies into text that is worth embedding."""

import re
from collections.abc import Iterable
from itertools import islice

from diff_retrievers.words import UNSPACED

MAX_CHARACTERS = 4_000  # a runaway reply must not exceed an embedder's input limit

_REASONING_END = re.compile(r"</(?:think|thinking|reasoning)>|\[/THINK\]", re.I)
_REASONING_START = re.compile(r"<(?:think|thinking|reasoning)>|\[THINK\]", re.I)
_LEAD_IN = re.compile(
    r"""(?:
        (?:sure|certainly|of\ course|okay|absolutely)(?:\ thing)?[!,.]
      | (?:here(?:['’]s|\ is|\ are)|below\ is)\ [^\n:]{0,300}(?::|(?=\n\s*\S))
      | here(?:['’]s|\ is)\ (?:a|an|the|your)\ (?:\w+\ ){0,2}(?:passage|paragraph|text)
        [^\n.]{0,200}\.
      | [#*\ ]*(?:passage|text|answer|paragraph|document)\**:\**
      | ```\w*\n | -{3,}\n
      )\s*""",
    re.I | re.X,
)
_SIGN_OFF = re.compile(r"\n(?:let me know|i hope th|would you like|feel free to)[^\n]*$|```$", re.I)
_REFUSAL = re.compile(
    r"""(?:(?:i['’]m|i\ am)\ (?:\w+\ )?(?:sorry|afraid)|i\ apologi[sz]e|sorry|unfortunately)?
    [,.]?\s*(?:but\ )?
    (?: as\ an\ (?:ai|artificial\ intelligence)(?:,|\ language|\ model|\ assistant|\ trained)
      | i(?:\ can(?:['’]t|not|\ not)|\ won['’]t|\ will\ not|\ could(?:n['’]t|\ not)|\ must\ decline
           |(?:['’]m|\ am)\ (?:unable|not\ able)\ to)
        (?:[.!]|\ (?:to\b|be\ able|help(?!\ but)|assist|provide|answer|write|comply|fulfil
                  |create|generate|do\ (?:that|this)|find\ any|continue|share|discuss
                  |support|give|respond|engage))
      | i\ (?:don['’]t|do\ not)\ (?:know[.!]|know$|know\ the\ answer|understand\ (?:the|your)\ qu
                                 |have\ (?:\w+\ ){0,2}(?:information|access|context))
    )
    | (?:很)?抱歉[，,]?\s*我(?:无法|不能) | 申し訳(?:ありません|ございません)が""",
    re.I | re.X,
)
_RECOVERY = re.compile(r"\bHowever, (?!I\b|if you\b)")
_WORD = re.compile(f"[{UNSPACED}]{{1,2}}|[^\\s{UNSPACED}]+")


def without_reasoning(reply: str) -> str:
    """Either of the two tags may be missing."""
    return _REASONING_START.split(_REASONING_END.split(reply)[-1])[0].strip()


def answer_of(reply: str) -> str:
    """The reply without reasoning, lead-in or sign-off."""
    text = without_reasoning(reply)[:MAX_CHARACTERS]
    while lead_in := _LEAD_IN.match(text):
        text = text[lead_in.end() :]
    return _SIGN_OFF.sub("", text).strip()


def cut(text: str, max_words: int | None) -> str:
    """The first words of `text`. Two characters of an unspaced script count as a word."""
    if max_words is None:
        return text
    excess = next(islice(_WORD.finditer(text), max_words, None), None)
    return text[: excess.start()].rstrip() if excess else text


def clean(replies: Iterable[str], max_words: int | None = None) -> tuple[list[str], list[str]]:
    """Return the usable texts, and the reason for each reply that was dropped."""
    kept: dict[str, str] = {}
    dropped = []
    for reply in replies:
        text = answer_of(reply.encode(errors="ignore").decode())  # lone surrogates break encoders
        if _REFUSAL.match(text):
            if not (recovery := _RECOVERY.search(text)):
                dropped.append("refusal")
                continue
            text = text[recovery.end() :]
        text = cut(text, max_words)
        key = " ".join(text.casefold().split())
        if not any(map(str.isalnum, text)):
            dropped.append("empty")
        elif key in kept:
            dropped.append("duplicate")
        else:
            kept[key] = text
    return list(kept.values()), dropped
