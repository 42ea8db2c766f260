"""Who said what, from where: each talker's utterances through Whisper.

It needs `pip install torch transformers`, and downloads the model from Hugging Face once.
"""

from pathlib import Path

import click
import numpy as np
import transformers

from hearwhere.edge.api import Hearing, HearwhereError, Utterance


class Whisper:
    """Turns up to 30 s of 16 kHz audio into text."""

    def __init__(self, name: str, language: str | None, dtype: str = "float32") -> None:
        transformers.logging.set_verbosity_error()
        self._processor = transformers.WhisperProcessor.from_pretrained(name)
        self._model = transformers.WhisperForConditionalGeneration.from_pretrained(
            name, dtype=dtype
        )
        self._language = language

    def __call__(self, audio: np.ndarray) -> str:
        # Microphones some way off give far quieter audio than Whisper was trained on.
        loud = 0.5 * audio / max(np.abs(audio).max(), 1e-9)
        features = self._processor(loud, sampling_rate=16000, return_tensors="pt").input_features
        # Nobody says more than this, but Whisper may repeat itself without end.
        most = 16 + 8 * len(audio) // 16000
        tokens = self._model.generate(
            features.to(self._model.dtype), language=self._language, max_new_tokens=most
        )
        return self._processor.batch_decode(tokens, skip_special_tokens=True)[0].strip()


def place(utterance: Utterance) -> str:
    if utterance.position is None:
        return f"{utterance.azimuth_deg:.0f}°"
    return "({:.1f}, {:.1f}) m".format(*utterance.position)


@click.command(help=__doc__)
@click.argument("rig", type=Path)
@click.argument("recording", type=Path, required=False)
@click.option("--whisper", default="openai/whisper-base", help="A model's name, or its folder.")
@click.option("--language", help="Such as en.  [default: guessed for each utterance]")
def main(rig: Path, recording: Path | None, whisper: str, language: str | None) -> None:
    try:
        hearing, transcribe = Hearing(rig, separate=True), Whisper(whisper, language)
        for said in hearing.utterances(recording):  # with no recording, it listens
            text = transcribe(said.audio)
            click.echo(f"{said.start:6.1f} s  talker {said.id} at {place(said)}: {text}")
    except (HearwhereError, OSError) as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
