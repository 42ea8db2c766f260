"""The outputs, by their option of `run`. One that is off is not imported."""

import importlib
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from hearwhere.edge.outputs.base import Context, Output


class Entry(NamedTuple):
    """`opener` is `module:name` of a callable that takes the option's value and a `Context`."""

    opener: str
    metavar: str
    help: str
    bare: str | None = None  # the value of the option when given alone
    separates: bool = False  # whether it needs separated audio


STDOUT_NAMES = ("-", "/dev/stdout", "/dev/fd/1")
OUTPUTS = {
    "log": Entry("log:Log", "FILE", "Append the lines to this file too."),
    "socket": Entry("stream:Stream", "PATH|PORT", "Serve the lines, and take poses, on a socket."),
    "mcap": Entry(
        "mcap:Mcap", "FILE|FOLDER", "Write ROS 2 messages to a new MCAP file, or hourly ones."
    ),
    "odas-tracked": Entry("odas:Tracked", "[HOST:]PORT", "Send ODAS's tracked sources there."),
    "odas-potential": Entry("odas:Potential", "[HOST:]PORT", "Send its potential sources there."),
    "view": Entry("view.server:View", "[PORT]", "Serve a live view to browsers.", bare="8642"),
    "record": Entry("audio:Audio", "FILE.wav", "Save the audio too, with the rig and poses."),
    **{
        name: Entry(opener, metavar, text, separates=True)
        for name, opener, metavar, text in (
            ("separated", "voices.wav:Wav", "FILE.wav", "Save each source's sound in its channel."),
            ("utterances", "voices.folder:Folder", "FOLDER", "Save each utterance as a WAV file."),
            ("speaker-pcm", "voices.pipe:Pipe", "PATH|-", "Pipe the speaker's voice: 16 kHz S16."),
            ("audio-socket", "voices.server:Server", "PATH", "Serve separated audio on a socket."),
            ("odas-separated", "odas.audio:Unfiltered", "[HOST:]PORT", "Send ODAS's audio there."),
            ("odas-postfiltered", "odas.audio:Postfiltered", "[HOST:]PORT", "The same, filtered."),
        )
    },
}


def open_output(name: str, target: str, context: "Context") -> "Output":
    """Set up one of `OUTPUTS`."""
    module, opener = OUTPUTS[name].opener.split(":")
    output: Output = getattr(importlib.import_module(f"{__package__}.{module}"), opener)(
        target, context
    )
    return output
