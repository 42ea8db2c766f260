"""The docs' examples run."""

import importlib
import re
import shlex
from pathlib import Path

import click
import pytest
from physics import LINE, angular_distance, at, record, save_audio, save_rig, syllables
from talkers import talk

from hearwhere.edge.rig.load import load_rig

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/rig.md"])
def test_the_rig_loads(tmp_path, page):
    (tmp_path / "rig.toml").write_text(examples(page, "toml")[0])
    assert len(load_rig(tmp_path / "rig.toml").mics) == 4


def test_the_python_example_reports_in_the_fixed_frame(tmp_path, monkeypatch, capsys):
    save_rig(tmp_path, {"array": [LINE]})
    save_audio(tmp_path, record({"array": [LINE]}, (syllables(1), at(30))))
    monkeypatch.chdir(tmp_path)
    exec(examples("docs/localize.md", "python")[0], {})
    assert angular_distance(float(capsys.readouterr().out.split()[-1]), 120) < 3


def test_the_example_of_separation_gives_an_utterance(tmp_path, monkeypatch, capsys):
    save_rig(tmp_path, {"array": [LINE]})
    save_audio(tmp_path, record({"array": [LINE]}, (talk(0, 2), at(30))))
    monkeypatch.chdir(tmp_path)
    exec(examples("docs/voices.md", "python")[0], {})
    assert float(capsys.readouterr().out.split()[2]) == pytest.approx(30, abs=3)


def test_links_lead_somewhere():
    links = [(p, link) for p in PAGES for link in re.findall(r"\]\(([^)#:]+)[#)]", p.read_text())]
    assert links and not [link for page, link in links if not (page.parent / link).exists()]


@pytest.mark.parametrize(
    ("program", "package"), [("localize", "edge"), ("calibrate", "calibration")]
)
def test_every_command_in_the_docs_parses(program, package):
    blocks = "".join(block for page in PAGES for block in examples(page, "sh")).replace("\\\n", "")
    lines = re.findall(rf"^(?:sudo |\.venv/bin/)?edge-{program} ([^|>&\n]*)", blocks, re.MULTILINE)
    assert len(lines) > 4
    for line in lines:
        words = shlex.split(re.sub(r"\[.*", "", line), comments=True)
        command = getattr(
            importlib.import_module(f"hearwhere.{package}.cli.main"), f"edge_{program}"
        )
        while isinstance(command, click.Group):
            command = command.get_command(None, words.pop(0))
        command.make_context(line, words)
