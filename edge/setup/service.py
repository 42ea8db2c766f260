"""Installing and removing the service. Only under the root / is the running system touched."""

import os
import pwd
import subprocess
from collections.abc import Iterator
from pathlib import Path

from hearwhere.edge.errors import HearwhereError, InputError
from hearwhere.edge.setup.service_files import (
    LOG,
    USERS,
    Service,
    is_installed,
    plan_files,
    remove_files,
    write_files,
)


def install(service: Service, root: Path) -> Iterator[str]:
    """Write the files and start the service, saying what was done."""
    files, live = plan_files(service), _is_live(root)
    if live:
        check_can_run(service.program, service.user)
    yield from write_files(root, files)
    if (root / "etc/passwd").exists():
        _call("systemd-sysusers", f"--root={root.resolve()}", Path(USERS).name)
    else:
        yield f"{root} has no users yet: run `systemd-sysusers` once it is part of a system."
    if live:
        _reload(root)
        _call("systemctl", "restart", "--no-block", "hearwhere")
        yield (
            "Started; the first start takes minutes. `journalctl -fu hearwhere` follows it, and "
            f"members of the group hearwhere can read /{LOG}."
        )


def remove(root: Path) -> Iterator[str]:
    """Stop the service and remove its files, saying what was done."""
    live = _is_live(root)
    if not is_installed(root):
        yield "The service is not installed."
    elif live:
        _call("systemctl", "stop", "hearwhere")
    yield from remove_files(root)
    if live:
        _reload(root)


def check_can_run(program: Path, user: str) -> None:
    """Refuse a program that the service could not start, as one in a private home folder."""
    accounts = {account.pw_name: account for account in pwd.getpwall()}
    # The service's own user does not exist before the first install.
    account = accounts.get(user) or (accounts.get("nobody") if user == "hearwhere" else None)
    if account is None:
        raise InputError(f"There is no user {user!r}. Correct --user, or leave it out.")
    try:
        subprocess.run(
            [program, "--version"],
            check=True,
            capture_output=True,
            cwd="/",
            env={"HOME": account.pw_dir, "PATH": os.defpath},
            user=account.pw_uid,
            group=account.pw_gid,
            extra_groups=[],
        )
    except (OSError, subprocess.CalledProcessError) as error:
        raise InputError(
            f"The user {user} cannot run {program}. Add --user with the name of its owner, or "
            "install hearwhere in /opt/hearwhere."
        ) from error


def _is_live(root: Path) -> bool:
    if root.resolve() != Path("/"):
        return False
    if os.geteuid() != 0:
        raise InputError("Changing the service needs root. Run this with sudo.")
    if not Path("/run/systemd/system").is_dir():
        raise InputError("systemd is not running here. For an image, give its folder as --root.")
    return True


def _reload(root: Path) -> None:
    if (root / "run/udev/control").exists():  # a container has no udev of its own
        _call("udevadm", "control", "--reload")
        _call("udevadm", "trigger", "--subsystem-match=sound", "--action=change")
    _call("systemctl", "daemon-reload")


def _call(*command: str) -> None:
    try:
        subprocess.run(command, check=True, capture_output=True, text=True)
    except (OSError, subprocess.CalledProcessError) as error:
        cause = " ".join(str(getattr(error, "stderr", error)).split())
        raise HearwhereError(
            f"`{' '.join(command)}` failed: {cause} Put that right, and run this again."
        ) from error
