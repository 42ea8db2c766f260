"""The one meaning of "a voice", for all that read a line's `speech`."""

VOICE = 0.5


def is_noise(speech: float | None) -> bool:
    """Whether a source is known to be another kind of sound."""
    return speech is not None and speech < VOICE
