"""`service install` and `remove`, under a root, read back by systemd, udev and ALSA themselves."""

import ctypes
import fnmatch
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from commands import command, installed
from fakemachine import RESPEAKER, invoke, machine_fixture  # noqa: F401
from physics import LINE, save_rig

from hearwhere.edge.errors import HearwhereError, InputError
from hearwhere.edge.inference.model_file import SHIPPED
from hearwhere.edge.setup import service
from hearwhere.edge.setup.service_files import UNIT, Service

ODD = "a b%h$HOME${X}\"'\\;\n[Service]\nUser=root#é"
ARRAYS = [
    {"name": ODD, "board": "respeaker-usb-v2", "device": "port:3610000.usb-2.1"},
    {**LINE, "device": "hw:CARD=APE,DEV=1", "position": [1, 0, 0]},
    {**LINE, "device": f"custom{ODD}", "position": [2, 0, 0]},
]
RULES = Path("image/etc/udev/rules.d/89-hearwhere.rules")


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def install(*options, arrays=ARRAYS, program=None):
    rig = save_rig(Path(), {"array": arrays})
    program = program or installed("edge-localize")
    return invoke("service", "install", rig, "--root", "image", "--program", program, *options)


def files():
    return {
        p: p.read_bytes() for p in Path("image").rglob("*") if not p.is_symlink() and p.is_file()
    }


def verify(**environment):
    words = ["systemd-analyze", "verify", "--recursive-errors=no", f"image/{UNIT}"]
    return subprocess.run(words, capture_output=True, text=True, env=os.environ | environment)


@needs("systemd-analyze")
def test_systemd_accepts_the_unit_that_the_command_writes(machine):
    rig = save_rig(Path(), {"array": ARRAYS})
    done = command("edge-localize", "service", "install", rig, "--root", "image", umask=0o077)
    assert done.returncode == 0, done.stderr
    assert (verify().returncode, verify().stderr) == (0, "")
    unit = Path("image", UNIT)
    assert {"Type=notify", "WatchdogSec=60", "User=hearwhere"} <= set(unit.read_text().split())
    assert all(path.stat().st_mode & 0o044 == 0o044 for path in files())
    unit.write_text(unit.read_text().replace("WatchdogSec", "Watchdog"))
    assert verify().returncode == 1


@needs("systemd-analyze")
def test_odd_paths_reach_the_daemon_as_they_were_typed(machine, tmp_path):
    program = machine.write("my $apps 100%/edge-localize", "#!/bin/sh\n")
    program.chmod(0o755)
    install("--", "--log", f"/data/{ODD}", "--view", "8000", program=program)
    done = verify(SYSTEMD_LOG_LEVEL="debug")
    (line,) = re.findall(r"Command Line: (.*)", done.stdout)
    words = re.findall(r'"((?:\\.|[^"\\])*)"|(\S+)', line)
    unescaped = [re.sub(r"\\(.)", r"\1", (q or w).replace("\\n", "\n")) for q, w in words]
    # systemd turns $$ into $ only as it starts the program.
    expected = ["--log", f"/data/{ODD}".replace("$", "$$"), "--view", "8000"]
    assert done.returncode == 0 and unescaped[-4:] == expected and unescaped[0] == str(program)
    assert re.findall(r"\tUser: (.*)", done.stdout) == ["hearwhere"]


def test_the_units_command_listens_with_its_own_model_and_logs_for_the_group(machine, tmp_path):
    machine.add(1, **RESPEAKER)
    model = shutil.copy(SHIPPED / "direct-path.onnx", "mine.onnx")
    options = ["--model", model, "--duration", "0.2", "--mcap", "/var/log/hearwhere/"]
    install("--", *options, arrays=ARRAYS[:1])
    Path(model).unlink()
    (line,) = re.findall(r"^ExecStart=(.*)", Path("image", UNIT).read_text(), re.M)
    words = [re.sub(r"^/", "image/", word) for word in shlex.split(line)[1:]]
    for folder in ("image/run/hearwhere", "image/var/log/hearwhere"):  # as systemd would
        Path(folder).mkdir(parents=True)
    done = command("edge-localize", *words, umask=0o022)
    assert (done.returncode, done.stdout) == (0, "") and "model.onnx runs on " in done.stderr
    modes = {p.suffix: p.stat().st_mode & 0o777 for p in Path("image/var/log/hearwhere").iterdir()}
    assert modes == {".jsonl": 0o640, ".mcap": 0o640} and "mine" not in line
    assert '"sources"' in Path("image/var/log/hearwhere/sources.jsonl").read_text()


def test_the_rules_pick_out_the_rigs_own_cards(machine):
    ports = ["2.1", "2.10", "2.1.1", "1.2.1", "3"]
    paths = [machine.add(n, port=port, bus=3, **RESPEAKER) for n, port in enumerate(ports)]
    install()
    (pattern,) = set(re.findall(r'DEVPATH=="(.*?)"', RULES.read_text()))
    assert fnmatch.filter(paths, pattern) == paths[:1]
    assert RULES.read_text().count("PULSE_IGNORE") == 2 and 'ATTRS{id}=="APE"' in RULES.read_text()
    install("--share-cards")
    assert "IGNORE" not in RULES.read_text()


def udev_complaints():
    if subprocess.run(["udevadm", "verify", "--help"], capture_output=True).returncode == 0:
        words = ["udevadm", "verify", RULES.resolve()]
    elif subprocess.run("unshare -rm mount -t tmpfs none /run", shell=True).returncode == 0:
        # Before systemd 254: have it read the rules, in a /run of its own, for no device.
        script = 'mount -t tmpfs none /run && install -Dt /run/udev/rules.d "$0" && udevadm test ""'
        words = ["unshare", "-rm", "sh", "-c", script, RULES]
    else:
        pytest.skip("needs systemd 254, or mount namespaces")
    said = subprocess.run(words, capture_output=True, text=True).stderr
    return re.findall(rf"{RULES.name}:\d+.*", said)


@needs("udevadm")
def test_udev_accepts_the_rules(machine):
    install()
    assert udev_complaints() == []
    RULES.write_text(RULES.read_text().replace("DEVPATH", "DEVPAHT"))
    assert udev_complaints()


def test_alsa_reads_the_settings(machine):
    install()
    alsa, top, source = ctypes.CDLL("libasound.so.2"), ctypes.c_void_p(), ctypes.c_void_p()
    alsa.snd_config_top(ctypes.byref(top))
    alsa.snd_input_stdio_open(
        ctypes.byref(source), b"image/etc/alsa/conf.d/60-hearwhere.conf", b"r"
    )
    assert alsa.snd_config_load(top, source) == 0

    def setting(key):
        node, text = ctypes.c_void_p(), ctypes.c_char_p()
        assert alsa.snd_config_search(top, f"pcm.{key}".encode(), ctypes.byref(node)) == 0
        alsa.snd_config_get_ascii(node, ctypes.byref(text))
        return text.value.decode()

    assert setting("hearwhere0.hint.description") == ODD.replace("\n", "")
    assert (setting("hearwhere0.channels"), setting("hearwhere1.device")) == ("6", "1")
    assert f'SYMLINK+="{setting("hearwhere1.card").removeprefix("/dev/")}"' in RULES.read_text()


@needs("systemd-sysusers")
@pytest.mark.skipif(os.geteuid() != 0, reason="making users needs root")
def test_an_image_gets_the_user_and_its_groups(machine, tmp_path):
    users = machine.write(tmp_path / "image/etc/passwd", "root:x:0:0::/root:/bin/sh\n")
    install()
    assert re.search(r"^hearwhere:.*nologin$", users.read_text(), re.M)
    groups = re.findall(r"^\w+", users.with_name("group").read_text(), re.M)
    assert {"hearwhere", "audio", "video", "render"} <= set(groups)


def test_remove_undoes_install_and_no_rig_or_profile_is_lost(machine, tmp_path):
    text = 'version = 1\ntitle = "Ours"\nsource = "A ruler"\nula = { count = 3, spacing = 0.05 }'
    machine.write(tmp_path / "config/hearwhere/boards/ours.toml", text)
    install(arrays=[{"board": "ours", "device": "hw:1"}])
    first, earlier = files(), Path("rig.toml").read_bytes()
    install(arrays=[{"board": "ours", "device": "hw:1"}])
    assert files() == first and len(first) == 6
    install()
    assert invoke("service", "remove", "--root", "image").exit_code == 0
    left = {path.name: content for path, content in files().items()}
    now = Path("rig.toml").read_bytes()
    assert left == {"rig.toml": now, "rig.toml.1": earlier, "ours.toml": text.encode()}
    assert not list(Path("image").rglob("*.service"))
    assert "not installed" in invoke("service", "remove", "--root", "image").output


def test_a_unit_of_the_users_own_is_left_alone(machine, tmp_path):
    machine.write(tmp_path / "image" / UNIT, "[Service]\n")
    with pytest.raises(InputError, match="not written by hearwhere"):
        install()
    invoke("service", "remove", "--root", "image")
    assert list(files().values()) == [b"[Service]\n"]


def test_what_would_fail_at_every_boot_is_refused_now(machine):
    for options in (["--no-such"], ["--log", "here.jsonl"], ["extra"]):
        assert install("--", *options).exit_code == 2
    for options in ("--record /a.wav", "--mcap /a.mcap", "--poses /a.csv", "--view x"):
        with pytest.raises(InputError, match=options.split()[0]):
            install("--", *options.split())
    for options in ("--separated /a.wav", "--speaker-pcm /a.pcm", "--audio-socket 9000"):
        with pytest.raises(InputError, match=options.split()[0]):
            install("--", *options.split())
    assert install("--", "--utterances", "here").exit_code == 2
    for option in ("--socket", "--odas-tracked", "--odas-potential", "--odas-separated"):
        with pytest.raises(InputError, match=option):
            install("--", "--mcap", "/bags/", option, "99999")
    with pytest.raises(InputError, match="no device"):
        install(arrays=[LINE])
    with pytest.raises(InputError, match="--user"):
        install("--user", "a\nUser=root")
    with pytest.raises(InputError, match="quote"):
        install(program='/opt/a"b/edge-localize')
    with pytest.raises(InputError, match="PulseAudio"):
        install(arrays=[{**LINE, "device": "pulse"}])
    assert not Path("image").exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--model=missing.onnx"], "No such file"),
        (["--model", "rig.toml"], "not a hearwhere model"),
        (["--model", SHIPPED / "fsgcc-cnn.onnx"], "--method fsgcc-cnn"),
        (["--method", "sslide"], "another rig"),
    ],
)
def test_a_model_that_would_not_load_is_refused_now(machine, options, words):
    with pytest.raises(InputError, match=words):
        install("--", *options)
    assert not Path("image").exists()


def test_installing_again_opens_earlier_logs_to_the_group(machine, tmp_path):
    log = machine.write(tmp_path / "image/var/log/hearwhere/sources.jsonl")
    log.chmod(0o600)
    install()
    assert log.stat().st_mode & 0o777 == 0o640


@needs("systemd-analyze")
def test_the_boot_does_not_wait_for_the_service_which_waits_for_the_gpu(machine):
    install()
    folder = Path("image", UNIT).parent.resolve()
    words = ["systemd-analyze", "verify", "multi-user.target", "hearwhere.service"]
    settings = {"SYSTEMD_UNIT_PATH": f"{folder}:", "SYSTEMD_LOG_LEVEL": "debug"}

    def ordering():
        dump = subprocess.run(words, capture_output=True, text=True, env=os.environ | settings)
        unit = dump.stdout.partition("-> Unit hearwhere.service:")[2]
        return set(re.findall(r"\t(Before|After|WantedBy): (\S+)", unit))

    assert {("After", "nvpmodel.service"), ("WantedBy", "multi-user.target")} <= ordering()
    assert ("Before", "multi-user.target") not in ordering()
    unit = folder / "hearwhere.service"
    unit.write_text(unit.read_text().replace("DefaultDependencies=no", ""))
    assert ("Before", "multi-user.target") in ordering()


def test_a_running_system_is_told_in_order(machine, tmp_path, monkeypatch):
    for name in ("systemd-sysusers", "udevadm", "systemctl"):
        machine.write(f"bin/{name}", f'#!/bin/sh\necho {name} "$1" >> calls\n').chmod(0o755)
    machine.write("etc/passwd")
    machine.write("run/udev/control")
    monkeypatch.setenv("PATH", str(machine.root / "bin"))
    monkeypatch.setattr(service, "_is_live", lambda root: True)
    monkeypatch.setattr(service, "check_can_run", lambda program, user: None)
    wanted = Service(save_rig(tmp_path, {"array": ARRAYS}), Path("/opt/x"), "robot", False, ())
    list(service.install(wanted, machine.root))
    list(service.remove(machine.root))
    reload = ["control", "trigger", "daemon-reload"]
    told = [call.split()[1] for call in Path("calls").read_text().splitlines()]
    assert told == [f"--root={machine.root}", *reload, "restart", "stop", *reload]
    machine.write("bin/systemctl", "#!/bin/sh\necho No bus. >&2; exit 1\n")
    with pytest.raises(HearwhereError, match=r"daemon-reload.*No bus"):
        list(service.install(wanted, machine.root))


@pytest.mark.skipif(os.geteuid() != 0, reason="changing user needs root")
def test_a_program_in_a_private_folder_is_refused(tmp_path):
    service.check_can_run(Path(shutil.which("true")), "hearwhere")
    tmp_path.chmod(0o700)
    with pytest.raises(InputError, match="--user"):
        service.check_can_run(Path(shutil.copy(shutil.which("true"), tmp_path)), "hearwhere")
