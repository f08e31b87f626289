"""What we ask the LLM to write."""

from collections.abc import Callable
from string import Formatter

from diff_retrievers.models import Messages

Prompt = str | Callable[[str], str | Messages]
"""A genre's name, a template with one variable, or a function of the query."""

GENRES = {
    "web": "a passage from a web page or manual that answers the search below",
    "science": "a passage from a research paper that gives evidence on the question or claim below",
    "finance": "a passage from a financial report or advice column that answers the question below",
    "argument": "a passage that rebuts the argument below",
    "news": "a passage from a news story on the topic below",
    "entity": "the opening of an encyclopedia entry on the person, place or thing sought below",
    "multilingual": "a passage that answers the search below, in the language of that search",
}

PROMPT_KEYS = {
    "web_search": "web",
    "sci_fact": "science",
    "arguana": "argument",
    "trec_covid": "science",
    "fiqa": "finance",
    "dbpedia_entity": "entity",
    "trec_news": "news",
    "mr_tydi": "multilingual",
}
"""The genre for each prompt key of LangChain's HyDE."""

_TASKS = {
    "hyde": "Compose {genre}. Name the subject and use the terms that such a text would use.",
    "query2doc": "Compose {genre}, in the manner of this example.\n\n"
    "Query: why do leaves turn yellow in autumn\n"
    "Text: As days shorten, trees break down the chlorophyll in their leaves and withdraw its "
    "nitrogen. The yellow carotenoid pigments, present all summer, then become visible.",
    "cot": "Work out the answer to the query below. Name its subject, give your reasoning step "
    "by step, then conclude.",
}

# One for each sample. Identical prompts give identical samples at temperature 0 or under a cache.
_ANGLES = (
    "Lead with the direct answer.",
    "Stress the background and the causes.",
    "Prefer specialist vocabulary and synonyms.",
    "Include concrete details, such as names, figures or examples.",
    "Explain how it works or how it came about.",
    "Use plain, everyday words.",
)


def renderer(prompt: Prompt, feedback: str, max_words: int | None) -> Callable[[str], Messages]:
    """Check the prompt now, and return the function that fills it with a query."""
    if callable(prompt):
        return lambda query: _as_messages(prompt(query))
    if genre := GENRES.get(PROMPT_KEYS.get(prompt, prompt)):
        task = _TASKS.get(feedback, "").format(genre=genre)
        length = f"Reply with the text alone, in about {max_words or 80} words."
        return lambda query: _as_messages(f"{task}\n\n{length}\n\nQuery: {query}\nText:")
    names = {name for _, name, _, _ in Formatter().parse(prompt) if name is not None}
    if len(names) != 1 or not (variable := names.pop()).isidentifier():
        raise ValueError(
            f"prompt must be one of {', '.join(GENRES | PROMPT_KEYS)}, or a template with exactly "
            f"one variable such as {{query}} (write other braces as {{{{ and }}}}); got {prompt!r}"
        )
    return lambda query: _as_messages(prompt.format_map({variable: query}))


def vary(messages: Messages, sample: int) -> Messages:
    """Word each sample's prompt differently. The first is left as it is."""
    if not sample:
        return messages
    lap, index = divmod(sample - 1, len(_ANGLES))
    angle = _ANGLES[index] + (f" This is take {lap + 1}: find a fresh wording." if lap else "")
    # In front, because a completion prompt ends where the model must go on.
    last = max((i for i, (role, _) in enumerate(messages) if role == "user"), default=0)
    role, text = messages[last]
    return (*messages[:last], (role, f"({angle})\n{text}"), *messages[last + 1 :])


def _as_messages(prompt: str | Messages) -> Messages:
    return (("user", prompt),) if isinstance(prompt, str) else tuple(prompt)
