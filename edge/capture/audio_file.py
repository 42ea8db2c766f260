"""Opening audio files as recorders really leave them."""

import io
import logging
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from hearwhere.edge.capture.audio_header import Header, has_header, read_header
from hearwhere.edge.capture.formats import DECODERS
from hearwhere.edge.conventions import Floats
from hearwhere.edge.errors import InputError
from hearwhere.edge.rig.model import Rig

_log = logging.getLogger(__name__)

RATES_HZ = (8000, 192_000)
# Recorders that do not know the length in advance write about 2 or 4 GiB in the header.
_UNKNOWN_LENGTH = 0x7F00_0000
_UNKNOWN_FRAMES = 1 << 40
_CHUNK = 16_384
_HEADERLESS = (".raw", ".pcm")
# libsndfile's name for each of ALSA's formats, and the bytes of a sample.
_SUBTYPES = {
    "S16_LE": ("PCM_16", 2),
    "S24_3LE": ("PCM_24", 3),
    "S24_LE": ("PCM_32", 4),
    "S32_LE": ("PCM_32", 4),
    "FLOAT_LE": ("FLOAT", 4),
}


class Sound(soundfile.SoundFile):  # type: ignore[misc]
    """A file that is read once from its start."""

    # arecord's S24_LE is 24 bits in the low part of 32, and the top byte may be left at zero.
    padded = False

    def seekable(self) -> bool:
        """soundfile would seek after each read, which fails in a FLAC file of unknown length."""
        return False

    def chunks(self, path: object) -> Iterator[tuple[Floats, bool]]:
        """Float32 frames (sample, channel), each lot with whether it is the last."""
        read, last = 0, False
        while not last:
            try:
                frames = self._next_frames()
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

    def _next_frames(self) -> Floats:
        if self.subtype == "PCM_16":  # NumPy converts several times as fast as libsndfile
            return DECODERS["S16_LE"](self.read(_CHUNK, "int16")).reshape(-1, self.channels)
        if self.padded:
            words = self.read(_CHUNK, "int32")
            low = np.isin(words >> 24, (0, -1)).all() and (words & 0xFF).any()
            return DECODERS["S24_LE" if low else "S32_LE"](words).reshape(-1, self.channels)
        return np.asarray(self.read(_CHUNK, "float32", always_2d=True))


def open_audio(path: Path, rig: Rig) -> Sound:
    """Open a recording of `rig`, refusing one that is missing, cut short or not audio."""
    try:
        if not path.is_fifo():
            path.open("rb").close()  # libsndfile would not say why it failed
        header = read_header(path) if path.is_file() else Header()
        if path.suffix.lower() in _HEADERLESS and not (path.is_file() and has_header(path)):
            sound = _open_headerless(path, rig)
        else:
            sound = _open_container(path, header)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error
    except soundfile.LibsndfileError as error:
        raise InputError(
            f"{path}: not audio, or its header is damaged. Give WAV or FLAC, or name a recording "
            "that has no header .raw."
        ) from error
    if fault := _header_fault(path, sound, header):
        sound.close()
        raise InputError(f"{path}: {fault}")
    return sound


def _open_container(path: Path, header: Header) -> Sound:
    # soundfile goes by the name .raw and not by the header, so such a file is given without a name.
    sound = Sound(
        os.open(path, os.O_RDONLY) if path.suffix.lower() == ".raw" else os.fsencode(path)
    )
    if sound.frames == 0 and header.unfinished:  # its recorder was killed
        sound.close()
        layout = sound.samplerate, sound.channels, sound.subtype, "LITTLE", "RAW"
        sound = Sound(_Tail(path, header.start), "r", *layout)
    sound.padded = sound.subtype == "PCM_32" and header.bits == 24
    return sound


def _open_headerless(path: Path, rig: Rig) -> Sound:
    """A guess at its rate or format would give wrong directions, so the rig must state both."""
    rates = {device.rate_hz for device in rig.devices if device.rate_hz is not None}
    formats = {device.format for device in rig.devices if device.format is not None}
    for key, values, example in (("rate", rates, "16000"), ("format", formats, '"S16_LE"')):
        if len(values) != 1:
            raise InputError(
                f"{path}: has no header, so {rig.origin} must give one {key} for it. Write the "
                f"recording's in each [[array]], as in {key} = {example}."
            )
    (rate_hz,), (format_name,) = rates, formats
    subtype, sample_bytes = _SUBTYPES[format_name]
    if path.stat().st_size % (rig.width * sample_bytes):
        _log.warning(
            "%s does not end on a whole frame of %d channels in %s. Unless its recorder was "
            "killed, correct format or device_channels in %s.",
            *(path, rig.width, format_name, rig.origin),
        )
    sound = Sound(os.fsencode(path), "r", rate_hz, rig.width, subtype, "LITTLE", "RAW")
    sound.padded = format_name == "S24_LE"
    return sound


def _header_fault(path: Path, sound: Sound, header: Header) -> str | None:
    if sound.frames == 0:
        return "holds no audio. Record it again."
    if not RATES_HZ[0] <= sound.samplerate <= RATES_HZ[1]:
        return f"its rate is {sound.samplerate} Hz. Record at 8 to 192 kHz."
    promised, held = header.promised, header.held
    if not held + 8 < promised < _UNKNOWN_LENGTH:
        return None
    # `arecord -d` promises whole seconds and writes whole frames; a copy breaks off anywhere.
    frame_bytes, rest = divmod(held, sound.frames)
    if frame_bytes and not rest and promised % (frame_bytes * sound.samplerate) == 0:
        _log.warning("%s stops early, at %.1f s.", path, sound.frames / sound.samplerate)
        return None
    return (
        f"truncated: it holds {held} of {promised} bytes. Copy it again, "
        "or keep what is there with `sox IN.wav OUT.wav`."
    )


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
