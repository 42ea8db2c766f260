"""The exceptions that commands turn into one message and an exit status."""


class HearwhereError(Exception):
    """A fault at run time. The message gives the cause and the remedy."""

    exit_status = 1


class InputError(HearwhereError):
    """Something that the user gave us cannot be used."""

    exit_status = 2
