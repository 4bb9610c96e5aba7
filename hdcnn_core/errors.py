"""The expected errors: bad input, an impossible model, and divergence."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """A user's mistake. The message names the field or file, and the remedy."""


class UnavailableError(InputError):
    """Published weights are not cached, and cannot be downloaded."""


class InfeasibleError(Exception):
    """These settings describe a model that cannot be built."""


class DivergedError(Exception):
    """The loss, a weight or an output became NaN or infinite."""


def suggestion(word: str, known: Iterable[str], prefix: str = "") -> str:
    """Return a hint for an unknown name: the closest known name, or else a list of the first few."""
    names = {name.lower(): name for name in known}
    if close := get_close_matches(word.lower(), names, n=1):
        return f"did you mean {prefix}{names[close[0]]}?"
    shown = list(names.values())[:16]
    return f"choose from {', '.join(shown)}{', ...' if len(names) > len(shown) else ''}"
