"""Decides which LLM errors a search survives, and pauses generation during an outage."""

import enum
import math
import re
import threading
import time


class GenerationError(RuntimeError):
    """Generation failed, and `on_failure="raise"` asked not to go on without it."""


class Cause(enum.Enum):
    OUTAGE = enum.auto()
    """May pass: a time-out, a rate limit, a server error, a lost connection."""
    REFUSAL = enum.auto()
    """Concerns this query alone: a content filter, or too long a prompt."""
    SETUP = enum.auto()
    """Lasts until someone acts: a wrong key, no quota, an unknown model or parameter."""
    UNKNOWN = enum.auto()


# Providers share no exception classes, so we go by HTTP status, class names and wording.
_NO_QUOTA = re.compile(
    r"insufficient.quota|credit balance|billing.hard.limit|exceeded your current q"
)
_REFUSED = re.compile(
    r"content.?(filter|policy|management)|context.?(length|window|size|overflow)|refusal"
    r"|too.long|lengthfinish|invalid_prompt|moderation|responsibleai"
)
_SET_UP_WRONG = re.compile(r"authentication|permissiondenied|notfound|api.key|unauthori[sz]ed")
_PASSING = re.compile(
    r"timeout(error|exception)|timed out|connect(ion)?.?(error|reset|refused|closed|lost)"
    r"|transporterror|rate.?limit|throttl|overloaded|unavailable|servererror|incomplete"
)


def cause_of(error: BaseException) -> Cause:
    words = " ".join([*(kind.__name__ for kind in type(error).__mro__), str(error)]).lower()
    status = _status(error)
    if _NO_QUOTA.search(words):
        return Cause.SETUP
    if status in {408, 409, 425, 429} or status >= 500:
        return Cause.OUTAGE
    if status == 413 or (status != 401 and _REFUSED.search(words)):
        return Cause.REFUSAL
    if status >= 400 or _SET_UP_WRONG.search(words):
        return Cause.SETUP
    if _PASSING.search(words):
        return Cause.OUTAGE
    return cause_of(error.__cause__) if error.__cause__ else Cause.UNKNOWN


def summary(error: BaseException) -> str:
    """Name an error without its message, which may quote a key or the query."""
    status = _status(error)
    return type(error).__name__ + (f" (HTTP {status})" if status >= 400 else "")


def _status(error: BaseException) -> int:
    response = getattr(error, "response", None)
    if isinstance(response, dict):  # boto3
        return int(response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))
    codes = (
        getattr(holder, name, None)
        for holder in (error, response)
        for name in ("status_code", "status", "code")
    )
    return next((code for code in codes if isinstance(code, int) and 100 <= code < 600), 0)


class Breaker:
    """After several failed queries in a row, lets only an occasional probe reach the LLM."""

    FAILURES = 3
    PAUSE = 5.0
    RECENT = 60.0

    def __init__(self) -> None:
        self._failures = 0
        self._worked_at = -math.inf
        self._resume_at = 0.0
        self._lock = threading.Lock()

    @property
    def has_just_worked(self) -> bool:
        """By the clock too, since a busy app meets a few failures in a row by chance."""
        since = time.monotonic() - self._worked_at
        return since < self.RECENT or (since < math.inf and self._failures < self.FAILURES - 1)

    def admits(self, timeout: float) -> bool:
        with self._lock:
            if self._failures < self.FAILURES:
                return True
            now = time.monotonic()
            if now < self._resume_at:
                return False
            self._resume_at = now + timeout  # the others stay away while this query probes
            return True

    def succeeded(self) -> None:
        with self._lock:
            self._failures, self._worked_at = 0, time.monotonic()

    def failed(self) -> None:
        with self._lock:
            self._failures += 1
            self._resume_at = time.monotonic() + self.PAUSE

    def raised(self) -> None:
        """Errors that reach the caller must keep doing so, not hide behind a pause."""
        with self._lock:
            self._failures, self._worked_at = 0, -math.inf
