"""The service under a real systemd, in the system that scripts/release-check has installed it in.

`guest` boots it under qemu, hears a talker through snd-aloop, cuts the power, and hears another.
`stream` boots it as a container, at this machine's speed, and listens through a Jetson's buffer.
Neither has a network.
"""

import json
import re
import shutil
import subprocess
import threading
from pathlib import Path

import click
import numpy as np
import soundfile
import soxr
from daemons import looping_talker
from fakemic import ENCODERS
from physics import LINE, angular_distance, save_audio, save_rig

from hearwhere.edge.conventions import STEP_S

TESTS = Path(__file__).parent
RATE = 48_000
TALKERS = {"first": 35, "second": -50}
TOLERANCE_DEG = 5
BOOT_LIMIT_S = 3600
# The kernels are compiled on the host, for any x86, since emulating the compiler takes an hour.
ANY_CPU = "NUMBA_CPU_NAME=generic"
NSPAWN = ["systemd-nspawn", "--quiet", "--register=no", "--keep-unit", "--private-network"]
QUIET_BOOT = ["systemd.mask=getty.target", "systemd.show_status=no"]

system_argument = click.argument("system", type=click.Path(exists=True, path_type=Path))


@click.group()
def main():
    """Check the service in SYSTEM, a folder with Debian in it."""


def prepare(system):
    """The folder that the booted system knows as /srv/check."""
    folder = shutil.copytree(TESTS / "guest", system / "srv/check", dirs_exist_ok=True)
    for unit in folder.glob("*.service"):
        shutil.copy(unit, system / "etc/systemd/system")
    return folder


def share_right(lines, azimuth_deg):
    """Of the lines with an active source, the share that is right, and their median azimuth."""
    leading = (source for line in lines for source in line["sources"][:1])
    azimuths = np.array([source["azimuth_deg"] for source in leading if source["active"]])
    assert len(azimuths) > len(lines) / 2, f"a source in {len(azimuths)} of {len(lines)} lines"
    return np.mean(angular_distance(azimuths, azimuth_deg) < TOLERANCE_DEG), np.median(azimuths)


def console(words, limit_s):
    """What a system says until it powers off, or asks for its power to be cut."""
    pipes, said = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}, []
    with subprocess.Popen(words, errors="replace", **pipes) as machine:
        limit = threading.Timer(limit_s, machine.kill)
        limit.start()
        for text in machine.stdout:
            said.append(text)
            if not re.search(r"(logged|streamed|pauses) [{[]", text):
                print(text.replace("\x1b", ""), end="", flush=True)
            if "cut the power" in text:
                machine.kill()
        limit.cancel()
    return "".join(said)


def tagged(tag, said):
    """The JSON values that a script printed after this word."""
    return [json.loads(text) for text in re.findall(rf"{tag} ([{{[].*)", said)]


def boot_guest(system, image):
    kernel_words = ["root=/dev/vda rw console=ttyS0 quiet panic=-1", f"systemd.setenv={ANY_CPU}"]
    kernel_words += ["systemd.wants=check@loopback.service systemd.wants=nvpmodel.service"]
    words = ["qemu-system-x86_64", "-m", "2G", "-nic", "none", "-nographic", "-no-reboot"]
    # Its clock counts instructions, one a nanosecond, so that slow emulation starves nothing.
    words += ["-cpu", "Westmere", "-icount", "shift=0"]
    words += ["-kernel", system / "vmlinuz", "-initrd", system / "initrd.img"]
    words += ["-drive", f"file={image},format=raw,if=virtio"]
    return console([*words, "-append", " ".join(kernel_words + QUIET_BOOT)], BOOT_LIMIT_S)


def prepare_stream(folder, slots, seconds, recording):
    """What stream.sh needs. Returns the talker's azimuth."""
    if recording:
        path, spacing, azimuth_deg = recording
        samples, rate = soundfile.read(path)
        audio = soxr.resample(samples[:, :4], rate, RATE).T
        audio *= 0.5 / np.abs(audio).max()
    else:
        spacing, azimuth_deg = LINE["ula"]["spacing"], TALKERS["first"]
        audio = looping_talker({"array": [LINE]}, azimuth_deg, RATE)
    ENCODERS["S32_LE"](np.resize(audio, (slots, audio.shape[1]))).tofile(folder / "tdm.raw")
    array = {"board": "jetson-tdm-line", "device": "hw:CARD=APE", "device_channels": slots}
    save_rig(folder, {"array": [array | {"ula": {"count": 4, "spacing": spacing}}]}, "tdm.toml")
    settings = folder / "asound.conf"
    settings.write_text(settings.read_text().replace("$slots", str(slots)))
    (folder / "seconds").write_text(str(seconds))
    for name in ("fakemic.c", "fakemixer.c"):
        shutil.copy(TESTS / name, folder)
    return azimuth_deg


def judge_stream(said, seconds, azimuth_deg):
    lines, (pauses_s,) = tagged("streamed", said), tagged("pauses", said)
    (share, median), last = share_right(lines, azimuth_deg), lines[-1]
    overruns, dropped_s = last["health"]["overruns"], last["health"]["dropped_s"]
    missing = round(last["t"] / STEP_S) - len(lines)
    print(
        f"{last['t']:.0f} s: {median:.1f} degrees for {azimuth_deg}, right in {share:.1%} of lines;"
        f" {overruns} overruns, {dropped_s} s dropped, {missing} lines missing. A core itself "
        f"stopped for at most {1000 * max(pauses_s):.0f} ms."
    )
    assert share > 0.95 and last["t"] >= seconds and not (overruns or dropped_s or missing)


@main.command()
@system_argument
def guest(system):
    """Boot, install the service, hear a talker, cut the power, boot, and hear another."""
    folder, image = prepare(system), system.with_name("guest.img")
    stream = {"device": "hw:CARD=Loopback", "rate": RATE, "format": "S32_LE"}
    save_rig(folder, tables := {"array": [LINE | stream]}, "loopback.toml")
    for boot, azimuth_deg in TALKERS.items():
        audio = looping_talker(tables, azimuth_deg, RATE)
        ENCODERS["S32_LE"](audio).tofile(folder / f"{boot}.raw")
    save_audio(folder, audio, rate=RATE)
    replay = "edge-localize run loopback.toml --input clip.wav --real-time --quiet"
    settings = ["-E", ANY_CPU, "-E", "NUMBA_CACHE_DIR=/var/cache/hearwhere/kernels"]
    words = [*NSPAWN, "-D", system, "--chdir=/srv/check", "--pipe", *settings, *replay.split()]
    subprocess.run(words, check=True, stdin=subprocess.DEVNULL)
    subprocess.run(["mke2fs", "-qF", "-t", "ext4", "-d", system, image, "4G"], check=True)

    earlier = []
    for boot, azimuth_deg in TALKERS.items():
        said = boot_guest(system, image)
        lines = tagged("logged", said)
        assert lines and lines[: len(earlier)] == earlier, "the log is missing, or lost lines"
        begins = max(n for n, line in enumerate(lines) if n == 0 or line["t"] < lines[n - 1]["t"])
        share, median = share_right(lines[begins:], azimuth_deg)
        print(f"{boot} boot: {median:.1f} degrees for {azimuth_deg}, right in {share:.0%} of lines")
        assert share > 0.95
        earlier = lines
    moments = {name: int(us) for name, us in re.findall(r"moment (\S+) (\d+)", said)}
    ready = moments["hearwhere.service:ActiveEnter"]
    assert 0 < moments["nvpmodel.service:ActiveEnter"] <= moments["hearwhere.service:InactiveExit"]
    assert 0 < moments["multi-user.target:ActiveEnter"] < ready, "the boot waited for the service"


@main.command()
@system_argument
@click.option("--seconds", default=600)
@click.option("--slots", default=4, help="Channels in the stream.")
@click.option(
    "--recording",
    type=(click.Path(exists=True), float, float),
    metavar="FILE SPACING AZIMUTH",
    help="A talker on a line array; four channels are used.  [default: a simulated one]",
)
def stream(system, seconds, slots, recording):
    """Listen with the profile jetson-tdm-line, and lose nothing."""
    azimuth_deg = prepare_stream(prepare(system), slots, seconds, recording)
    words = [*NSPAWN, "-D", system, "--boot", "--console=read-only"]
    words += ["systemd.wants=check@stream.service", *QUIET_BOOT]
    judge_stream(console(words, seconds + BOOT_LIMIT_S), seconds, azimuth_deg)


if __name__ == "__main__":
    main()
