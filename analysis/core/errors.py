"""The errors that a user can correct, and formatters for their messages."""

from collections.abc import Callable, Iterable


class InputError(ValueError):
    """The input or the request is invalid. The message names the cause and the remedy.

    `options` are the Python keywords that can resolve the error. The message does not spell them,
    as each front end has its own name for an option: a flag, a keyword or the label of a control.
    """

    def __init__(self, message: str, *, options: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.message = message
        self.options = tuple(options)

    def __str__(self) -> str:
        return self.format_message(lambda option: f"{option}=")

    def format_message(self, format_option: Callable[[str], str | None]) -> str:
        """Return the message, followed by the options for which `format_option` gives a name."""
        names = [name for option in self.options if (name := format_option(option))]
        if not names:
            return self.message
        return f"{self.message} ({'Option' if len(names) == 1 else 'Options'}: {', '.join(names)})"


class AmbiguousInputError(InputError):
    """The input has several interpretations, and the user must select one with `option`.

    `answers` are the values of the option that a page can offer.
    """

    def __init__(
        self, message: str, option: str, answers: Iterable[str] = (), *, options: Iterable[str] = ()
    ) -> None:
        super().__init__(message, options=dict.fromkeys([option, *options]))
        self.option = option
        self.answers = tuple(answers)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle the required arguments too, as a cached preview may hold this error."""
        return type(self), (self.message, self.option), vars(self)


class ResourceExhaustedError(InputError):
    """The machine ran out of memory, GPU memory or disk."""


class PermissionDeniedError(InputError):
    """The user lacks the permission that the request needs."""


class MissingDataError(InputError):
    """The study lacks what a panel needs. The message says how to supply it."""


class SmallGroupError(PermissionDeniedError, MissingDataError):
    """A group is so small that its summary would disclose single patients."""


class NotApplicableError(MissingDataError):
    """A panel does not apply to this selection, so a page omits it."""


def format_exclusion(note: str, names: Iterable[object] = ()) -> str:
    """Return the sentence `note` about an exclusion, with the excluded `names` in brackets."""
    name_list = format_list(names)
    return f"{note} ({name_list})." if name_list else f"{note}."


def format_list(names: Iterable[object], max_count: int = 12) -> str:
    """Join `names` with commas. Those beyond `max_count` are only counted."""
    texts = [str(name) for name in names]
    suffix = f" and {len(texts) - max_count:,} more" if len(texts) > max_count else ""
    return ", ".join(texts[:max_count]) + suffix


def format_count(count: int, noun: str) -> str:
    """Return `count` with its `noun`, as in "1 slide" or "1,200 slides"."""
    plural = "es" if noun.endswith(("s", "ch")) else "s"
    return f"{count:,} {noun}" + ("" if count == 1 else plural)


def format_gigabytes(byte_count: float) -> str:
    """Format `byte_count` as in "1.5 GB"."""
    return f"{byte_count / 1e9:,.3g} GB"


def quote_name(name: object) -> str:
    """Return `name` in quotation marks."""
    return f'"{name}"'
