"""The two services of libasound's public API that pyalsaaudio does not wrap."""

import ctypes
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_int, c_void_p

_CAPTURE, _NONBLOCK = 1, 1

# snd_local_error_handler_t takes the file, line, function, errno, format and its va_list.
_ErrorHandler = ctypes.CFUNCTYPE(None, c_char_p, c_int, c_char_p, c_int, c_char_p, c_void_p)
_DISCARD = _ErrorHandler(lambda *message: None)


@contextmanager
def quiet() -> Iterator[None]:
    """Keep libasound's own lines for this thread off stderr, where we give a message instead.

    It would also repeat them four times a second for as long as a card is unplugged.
    """
    set_handler = _library().snd_lib_error_set_local
    set_handler.restype = c_void_p
    earlier = set_handler(_DISCARD)
    try:
        yield
    finally:
        set_handler(c_void_p(earlier))


def plugin_chain(pcm_name: str) -> str:
    """The plugins behind a capture device, as `arecord -v` shows them; empty if it cannot open."""
    library, pcm, output, text = _library(), c_void_p(), c_void_p(), c_void_p()
    if library.snd_pcm_open(byref(pcm), pcm_name.encode(), _CAPTURE, _NONBLOCK) < 0:
        return ""
    library.snd_output_buffer_open(byref(output))
    library.snd_pcm_dump(pcm, output)
    size = library.snd_output_buffer_string(output, byref(text))
    chain = ctypes.string_at(text, size).decode(errors="replace")
    library.snd_output_close(output)
    library.snd_pcm_close(pcm)
    return chain


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libasound.so.2")
