"""Opening audio files as recorders really leave them."""

import io
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from hearwhere.edge.capture.formats import DECODERS
from hearwhere.edge.conventions import Floats
from hearwhere.edge.errors import InputError

_log = logging.getLogger(__name__)

RATES_HZ = (8000, 192_000)
# Recorders that do not know the length in advance write about 2 or 4 GiB in the header.
_UNKNOWN_LENGTH = 0x7F00_0000
_UNKNOWN_FRAMES = 1 << 40
_HEADER_WITHIN = 1 << 16
_CHUNK = 16_384


class Sound(soundfile.SoundFile):  # type: ignore[misc]
    """A file that is read once from its start."""

    def seekable(self) -> bool:
        """soundfile would seek after each read, which fails in a FLAC file of unknown length."""
        return False

    def chunks(self, path: object) -> Iterator[tuple[Floats, bool]]:
        """Float32 frames (sample, channel), each lot with whether it is the last."""
        read, last = 0, False
        # arecord's S24_LE is 24 bits in the low part of 32, and the top byte may be left at zero.
        padded = self.subtype == "PCM_32" and re.search(r"Bit Width +: 24\n", self.extra_info)
        while not last:
            try:
                frames = self._next_frames(bool(padded))
            except soundfile.LibsndfileError:  # in an unfinished FLAC file, that is its end
                frames = np.zeros((0, self.channels), np.float32)
            last, promised = len(frames) < _CHUNK, self.frames if super().seekable() else 0
            if last and read + len(frames) < (promised if promised < _UNKNOWN_FRAMES else 1):
                raise InputError(
                    f"{path}: truncated or damaged after {read / self.samplerate:.1f} s. "
                    "Copy it again."
                )
            if self.subtype in ("FLOAT", "DOUBLE") and not np.isfinite(frames).all():
                sample, channel = np.argwhere(~np.isfinite(frames))[0]
                raise InputError(
                    f"{path}: channel {channel} has NaN or infinite samples at "
                    f"{(read + sample) / self.samplerate:.3f} s. Export the recording again."
                )
            read += len(frames)
            yield frames, last

    def _next_frames(self, padded: bool) -> Floats:
        if self.subtype == "PCM_16":  # NumPy converts several times as fast as libsndfile
            return DECODERS["S16_LE"](self.read(_CHUNK, "int16")).reshape(-1, self.channels)
        if padded:
            words = self.read(_CHUNK, "int32")
            low = np.isin(words >> 24, (0, -1)).all() and (words & 0xFF).any()
            return DECODERS["S24_LE" if low else "S32_LE"](words).reshape(-1, self.channels)
        return np.asarray(self.read(_CHUNK, "float32", always_2d=True))


def open_audio(path: Path) -> Sound:
    """Open a recording, refusing one that is missing, cut short or not audio."""
    try:
        if not path.is_fifo():
            path.open("rb").close()  # libsndfile would not say why it failed
        sound = Sound(os.fsencode(path))
        if sound.frames == 0 and path.is_file():
            sound = _past_the_header(path, sound)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error
    except (soundfile.LibsndfileError, TypeError) as error:  # TypeError: headerless, named .raw
        raise InputError(
            f"{path}: not audio, or its header is damaged. Give WAV or FLAC."
        ) from error
    if fault := _header_fault(path, sound):
        sound.close()
        raise InputError(f"{path}: {fault}")
    return sound


def _header_fault(path: Path, sound: Sound) -> str | None:
    if sound.frames == 0:
        return "holds no audio. Record it again."
    if not RATES_HZ[0] <= sound.samplerate <= RATES_HZ[1]:
        return f"its rate is {sound.samplerate} Hz. Record at 8 to 192 kHz."
    # libsndfile reads what there is of a truncated file, and says so only in its log.
    sizes = re.findall(
        r"(?:data|riff|Riff size|SSND) : (\d+) \(should be (\d+)\)", sound.extra_info
    )
    promised, held = map(int, sizes[0]) if sizes else (0, 0)
    if not held + 8 < promised < _UNKNOWN_LENGTH:
        return None
    # `arecord -d` promises whole seconds and writes whole frames; a copy breaks off anywhere.
    if held % sound.frames == 0 and promised % (held // sound.frames * sound.samplerate) == 0:
        _log.warning("%s stops early, at %.1f s.", path, sound.frames / sound.samplerate)
        return None
    return (
        f"truncated: it holds {held} of {promised} bytes. Copy it again, "
        "or keep what is there with `sox IN.wav OUT.wav`."
    )


def _past_the_header(path: Path, sound: Sound) -> Sound:
    """The samples of a WAV file whose recorder was killed before it could write their count."""
    with path.open("rb") as file:
        head = file.read(_HEADER_WITHIN)
    data = re.search(rb"data(?:\0{4}|\xff{4})(?!LIST|id3 )", head)
    if data is None or sound.format not in ("WAV", "WAVEX", "RF64"):
        return sound
    sound.close()
    layout = sound.samplerate, sound.channels, sound.subtype, "LITTLE", "RAW"
    return Sound(_Tail(path, data.end()), "r", *layout)


class _Tail(io.FileIO):
    """A file from an offset on."""

    def __init__(self, path: Path, offset: int) -> None:
        super().__init__(path)
        self._offset = offset
        self.seek(0)

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        return super().seek(offset + self._offset * (whence == os.SEEK_SET), whence) - self._offset

    def tell(self) -> int:
        return self.seek(0, os.SEEK_CUR)
