"""Reading logs as they are found, and the table that `export` makes of them."""

import csv
import gzip
import io
import os
import subprocess
import tracemalloc

import pytest
from commands import command, installed, lines, refusal
from hypothesis import given, settings
from hypothesis import strategies as st
from physics import LINE, angular_distance, at, record, save_audio, save_rig, syllables
from sample_logs import HEALTH, as_text, clip, line, save_log, source

from hearwhere.edge.errors import InputError
from hearwhere.edge.logs.reading import Entry, Excerpt
from hearwhere.edge.logs.table import write_table

THREE = [line(n, source(1, 10.0 * n)) for n in (1, 2, 3)]


def rows(text):
    return list(csv.DictReader(io.StringIO(text), strict=True))


def table(entries, **options):
    write_table(entries, file := io.BytesIO(), **options)
    return rows(file.getvalue().decode())


def test_a_real_log_is_exported_value_for_value(tmp_path):
    tables, log = {"array": [LINE | {"name": "front"}]}, tmp_path / "log.jsonl"
    rig, audio = (
        save_rig(tmp_path, tables),
        save_audio(tmp_path, record(tables, (syllables(1), at(30)))),
    )
    (poses := tmp_path / "poses.csv").write_text("t,x,y,yaw_deg\n0,1,2,90\n1,1,2,90\n")
    heard = [
        s
        for s in lines("run", rig, "--input", audio, "--poses", poses, "--log", log)
        if s["sources"]
    ]
    found = rows(command("edge-localize", "export", log).stdout)
    assert [(float(r["t"]), float(r["azimuth_deg"])) for r in found] == [
        (step["t"], step["sources"][0]["azimuth_deg"]) for step in heard
    ]
    last = found[-1]
    assert (
        angular_distance(float(last["azimuth_deg"]), 120)
        < 3
        > angular_distance(float(last["bearing_front_deg"]), 30)
    )
    assert (last["pose_x"], last["pose_yaw_deg"], last["x"]) == ("1.0", "90.0", "")


def test_every_field_has_its_column(tmp_path):
    talker = source(7, -20.5, [1.0, 2.0, 1.5], mirror_deg=-159.5, elevation_deg=4.0, active=False)
    talker |= {"speech": 0.8, "level_db": -38.5, "silent_s": 0.64}
    health = HEALTH | {"overruns": 2, "dropped_s": 0.5, "lag_s": 0.01, "lost_devices": ["hw:1"]}
    pose, faults = {"x": 3.0, "y": 4.0, "yaw_deg": 5.0}, {"front": {"1": "dead"}}
    step = line(2, talker, time=1.8e9 + 0.25, pose=pose, health=health, faults=faults, later=[1])
    step["speaker"] = 7
    assert table(Excerpt(save_log(tmp_path, [step]))) == rows(
        "run,t,time,file,id,active,confidence,azimuth_deg,azimuth_std_deg,mirror_deg,"
        "elevation_deg,x,y,z,cov_xx,cov_xy,cov_yy,pose_x,pose_y,pose_yaw_deg,overruns,dropped_s,"
        "lag_s,faults,speech,level_db,silent_s,speaker,bearing_front_deg\n"
        "1,0.128,1800000000.25,,7,false,0.9,-20.5,1.5,-159.5,4.0,1.0,2.0,1.5,0.04,0.01,0.02,"
        '3.0,4.0,5.0,2,0.5,0.01,"hw:1 lost, front 1 dead",0.8,-38.5,0.64,7,-20.5\n'
    )


def test_an_array_that_is_heard_late_gets_a_column_and_silence_a_row_on_request(tmp_path):
    steps = [line(1), line(2, source()), line(3, source(bearings={"back": 5.0}))]
    log = Excerpt(save_log(tmp_path, steps))
    found = [
        (r["id"], r["bearing_front_deg"], r["bearing_back_deg"]) for r in table(log, silence=True)
    ]
    assert found == [("", "", ""), ("1", "30.0", ""), ("1", "", "5.0")]
    assert len(table(log)) == 2


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.text("=+-@;,\"' \t\r\n\0aé", max_size=5))
def test_names_are_never_formulas(name):
    clips = [clip(name, source(bearings={name: 1.0})) | {"faults": {name: {"0": "dead"}}}]
    write_table([Entry(1, 1, clips[0], b"")], file := io.BytesIO())
    text = file.getvalue().decode()
    (row,) = rows(text)
    assert None not in row and None not in row.values()
    for delimiter in ",;\t":
        for cells in csv.reader(io.StringIO(text), delimiter=delimiter):
            assert not any(cell.strip().startswith(tuple("=+-@")) for cell in cells)
    if name.isprintable():
        assert row["file"].replace("'", "") == name.replace("'", "")


def test_runs_are_numbered_through_parts_jumps_and_clips(tmp_path):
    save_log(tmp_path, [line(50), line(51)], "log.jsonl.2")
    save_log(tmp_path, [line(900), line(1)], "log.jsonl.1")
    path = save_log(tmp_path, [line(2), clip("a.wav"), clip("b.wav"), line(1000)])
    found = [(entry.run, entry.t) for entry in Excerpt(path)]
    assert found == [
        (1, 3.2),
        (1, 3.264),
        (1, 57.6),
        (2, 0.064),
        (2, 0.128),
        (3, 1),
        (3, 2),
        (4, 64),
    ]
    assert [entry.t for entry in Excerpt(path, run=1, start=3.25, end=50)] == [3.264]
    assert [row["file"] for row in table(Excerpt(path))] == ["a.wav", "b.wav"]
    with pytest.raises(InputError, match="last run is number 4"):
        list(Excerpt(path, run=5))


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"), ""),
        (lambda text: text.rstrip(), ""),
        (lambda text: text + text[:70], "last line is cut short"),
        (lambda text: text + "\0" * 500, "last line is cut short"),
        (lambda text: "Listening.\n" + text, "left out 1 unreadable"),
        (lambda text: text.replace("\n", '\n{"t":0.1,"sources":[5]}\n[]\n', 1), "first at line 2"),
    ],
)
def test_damage_loses_no_good_line(tmp_path, caplog, saved, message):
    (path := tmp_path / "log").write_bytes(saved(as_text(THREE)).encode())
    assert [row["azimuth_deg"] for row in table(Excerpt(path))] == ["10.0", "20.0", "30.0"]
    assert message in caplog.text and bool(message) == bool(caplog.text)


def test_a_part_that_was_just_begun_may_be_all_torn(tmp_path):
    save_log(tmp_path, THREE, "log.1")
    for torn in ('{"t":0.2', "{", "\0\0\0", ""):
        (tmp_path / "log").write_text(torn)
        assert len(list(Excerpt(tmp_path / "log"))) == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no lines"),
        (b"t,x\n1,2\n", "not a log"),
        (gzip.compress(as_text(THREE).encode()), "not a log"),
        (as_text(THREE).encode("utf-16"), "UTF-8"),
        (as_text([*THREE, line(4) | {"version": 2}]).encode(), "line 4 has version 2"),
        (b'{"t":1,"voices":[],"version":3}\n', "line 1 has version 3"),
    ],
    ids=["empty", "table", "compressed", "utf-16", "newer", "newer and unlike"],
)
def test_what_is_not_a_log_is_refused_and_leaves_nothing(tmp_path, content, message):
    (path := tmp_path / "log").write_bytes(content)
    assert message in refusal("export", path)
    assert message in refusal("export", path, "--out", tmp_path / "out.csv")
    assert list(tmp_path.iterdir()) == [path]


def test_endless_junk_is_refused():
    assert "not a log" in refusal("export", "/dev/zero")


def test_a_file_is_private_and_never_replaced_by_surprise(tmp_path):
    log, out = save_log(tmp_path, THREE, "log.csv"), tmp_path / "out.csv"
    out.write_text("mine")
    assert "--force" in refusal("export", log, "--out", out)
    assert "is an input" in refusal("export", log, "--out", log, "--force")
    assert ".csv or .mcap" in refusal("export", log, "--out", tmp_path / "out.xlsx")
    assert "No such file" in refusal("export", tmp_path / "absent")
    assert out.read_text() == "mine"
    command("edge-localize", "export", "-", "--out", out, "--force", input=as_text(THREE))
    assert len(rows(out.read_text())) == 3 and out.stat().st_mode & 0o777 == 0o600


def test_a_closed_pipe_is_no_fault(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    words = [installed("edge-localize"), "export", save_log(tmp_path, THREE)]
    assert subprocess.run(words, stdout=writer, stderr=subprocess.PIPE).stderr == b""
    os.close(writer)


def test_memory_does_not_grow_with_the_log(tmp_path):
    log = save_log(tmp_path, [line(n, source(n)) for n in range(1, 10_000)])
    with (tmp_path / "out.csv").open("wb") as file:
        tracemalloc.start()
        write_table(Excerpt(log), file)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < (tmp_path / "out.csv").stat().st_size
