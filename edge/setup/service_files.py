"""The files that make a rig into a systemd service, written and removed under a root."""

import itertools
import os
import re
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from hearwhere.edge.atomic import write_atomically
from hearwhere.edge.capture.alsa import refuse_sound_server
from hearwhere.edge.capture.cards import Address, parse_address
from hearwhere.edge.errors import InputError
from hearwhere.edge.rig.boards import SHIPPED_BOARDS, SYSTEM_BOARDS, board_path
from hearwhere.edge.rig.load import load_rig
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.rig.schema import read_toml
from hearwhere.edge.setup.templates import render

RIG = "etc/hearwhere/rig.toml"
LOG = "var/log/hearwhere/sources.jsonl"
SOCKET = "run/hearwhere/hearwhere.sock"
UNIT = "etc/systemd/system/hearwhere.service"
USERS = "etc/sysusers.d/hearwhere.conf"
_TEMPLATES = {
    USERS: "sysusers.conf",
    "etc/udev/rules.d/89-hearwhere.rules": "udev.rules",
    "etc/alsa/conf.d/60-hearwhere.conf": "alsa.conf",
    UNIT: "hearwhere.service",
}
_WANTED = "etc/systemd/system/multi-user.target.wants/hearwhere.service"
_MARK = b"# Written by `edge-localize service install`, format 1.\n"
_OURS = _MARK.partition(b",")[0]


@dataclass(frozen=True)
class Service:
    """What is to run, and as whom."""

    rig_file: Path
    program: Path  # as the robot will see it
    user: str
    share_cards: bool
    options: tuple[str, ...]  # for `run`; they come last, so they win
    inputs: Mapping[str, Path] = field(default_factory=dict)  # files that `run` reads, by option


def plan_files(service: Service) -> dict[str, bytes]:
    """The content of each file, by its path under the root."""
    if not re.fullmatch(r"[a-zA-Z_][\w-]{0,30}", service.user, re.ASCII) or service.user == "root":
        raise InputError(f"--user {service.user!r}: name an ordinary user, by login name.")
    program = str(service.program)
    if re.search(r"""["'\\]""", program) or not program.isprintable():
        raise InputError(
            f"systemd cannot start {program!r}, for the quote, backslash or control character in "
            "its path. Install hearwhere elsewhere, such as /opt/hearwhere."
        )
    rig = load_rig(service.rig_file)
    arguments = ["run", f"/{RIG}", "--quiet", "--log", f"/{LOG}", "--socket", f"/{SOCKET}"]
    arguments += ["--group-readable", *service.options]
    values = {**vars(service), "program": program, "cards": list(_cards(rig))}
    # The service cannot count on reading a home folder, so it gets copies.
    files = {RIG: service.rig_file.read_bytes()}
    for table in read_toml(service.rig_file)["array"]:
        if "board" in table and (profile := board_path(table["board"])).parent != SHIPPED_BOARDS:
            files[f"{SYSTEM_BOARDS}/{profile.name}"] = profile.read_bytes()
    for option, original in service.inputs.items():
        copy = Path(RIG).with_name(option.removeprefix("--") + original.suffix)
        files[str(copy)] = original.read_bytes()
        arguments += [option, f"/{copy}"]
    for path, template in _TEMPLATES.items():
        text = render(f"service/{template}", arguments=arguments, **values)
        files[path] = _MARK + text.encode()
    return files


def write_files(root: Path, files: dict[str, bytes]) -> Iterator[str]:
    """Write and enable, saying what was done. An earlier rig or model is kept aside."""
    with _changing(root):
        for name in _TEMPLATES:
            if _is_foreign(root / name):
                raise InputError(f"{root / name} was not written by hearwhere. Move it away first.")
        for name, content in files.items():
            path = root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.exists() and (old := path.read_bytes()) != content and name not in _TEMPLATES:
                spares = (path.with_name(f"{path.name}.{n}") for n in itertools.count(1))
                spare = next(spare for spare in spares if not spare.exists())
                write_atomically(spare, old)
                yield f"Kept the earlier {path.name} as {spare}"
            write_atomically(path, content)
            yield f"Wrote {path}"
        for log in (root / LOG).parent.glob("*"):  # 0.2.0 kept them from the group
            if not log.is_symlink():
                log.chmod(log.stat().st_mode | stat.S_IRGRP)
        link = root / _WANTED
        link.parent.mkdir(exist_ok=True)
        if not link.is_symlink():
            link.symlink_to(f"/{UNIT}")


def is_installed(root: Path) -> bool:
    """Whether the unit there is ours."""
    with _changing(root):
        return (root / UNIT).exists() and not _is_foreign(root / UNIT)


def remove_files(root: Path) -> Iterator[str]:
    """Remove what `write_files` made, apart from the copies of the user's files."""
    with _changing(root):
        if not _is_foreign(root / UNIT):
            (root / _WANTED).unlink(missing_ok=True)
        for path in (root / name for name in _TEMPLATES):
            if _is_foreign(path):
                yield f"Left {path}, which hearwhere did not write"
            elif path.exists():
                path.unlink()
                yield f"Removed {path}"
        for path in (root / RIG, (root / LOG).parent, root / "var/cache/hearwhere"):
            if path.exists():
                yield f"Kept {path}"


@contextmanager
def _changing(root: Path) -> Iterator[None]:
    earlier = os.umask(0o022)  # the service's user must be able to read it all
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{error.filename or root}: {error.strerror}. Run this with sudo, or give a --root "
            "that you can write to."
        ) from error
    finally:
        os.umask(earlier)


def _is_foreign(path: Path) -> bool:
    return path.exists() and not path.read_bytes().startswith(_OURS)


def _cards(rig: Rig) -> Iterator[dict[str, object]]:
    for index, device in enumerate(rig.devices):
        names = ", ".join(array.name for array in rig.arrays if array.device == index)
        if device.name is None:
            raise InputError(
                f"{rig.origin}: array {names!r} has no device. See `edge-localize devices`."
            )
        if address := parse_address(device.name):
            facts = {"index": index, "device": device, "arrays": names, "pcm": address.pcm}
            yield {**facts, "match": _udev_match(address)}
        else:
            with suppress(OSError):  # the computer that builds an image may have no libasound
                refuse_sound_server(device.name)


def _udev_match(address: Address) -> str:
    """Addresses hold only letters, digits and `_.:-`, none of which means anything to udev."""
    if address.port is not None:
        controller, _, ports = address.port.rpartition("-")
        return f'DEVPATH=="*/{controller}/usb*/*[0-9]-{ports}:*"'
    return f'ATTRS{{{"number" if str(address.card).isdigit() else "id"}}}=="{address.card}"'
