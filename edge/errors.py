"""The exceptions that commands turn into one message and an exit status."""

from collections.abc import Iterator
from contextlib import contextmanager


class HearwhereError(Exception):
    """A fault at run time. The message gives the cause and the remedy."""

    exit_status = 1


class InputError(HearwhereError):
    """Something that the user gave us cannot be used."""

    exit_status = 2


@contextmanager
def naming(origin: object) -> Iterator[None]:
    """Put `origin`, such as a file, before the message of any `InputError` from within."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
