"""The one error that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the thing, the cause and the fix."""


def quoted(text: str) -> str:
    """Users' text for a message: escaped, and cut if long."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def suggest(word: str, choices: Iterable[str]) -> str:
    known = list(choices)
    close = get_close_matches(word[:60].lower(), known, n=1)
    return f"Did you mean {close[0]}?" if close else f"Use one of: {', '.join(known)}."
