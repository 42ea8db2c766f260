"""Setting a card's mixer controls, such as the routes through a Jetson's audio hub."""

import re

from hearwhere.edge.errors import InputError

_TIMEOUT_S = 5


def set_controls(mixer: str, controls: tuple[tuple[str, str], ...]) -> bool:
    """Set each (name, value) in order. False if the card is not there.

    A name that ends in `?` is passed over on a card that has no such control.
    """
    for key, value in controls:
        name = key.removesuffix("?")
        status, shown, complaint = _amixer(mixer, "cset", f"name='{name}'", value)
        if status and "open error" in complaint:
            return False
        if status and name != key and "Cannot find" in complaint:
            continue
        if status:
            raise InputError(
                f"{mixer}: cannot set the control {name!r}: {complaint}. Correct the rig's mixer "
                f"table from `amixer -D {mixer} controls`."
            )
        # amixer takes an unknown item for the first one, and clamps numbers, without a word.
        items = dict(re.findall(r"; Item #(\d+) '(.*)'", shown))
        for now in re.findall(r": values=(.*)", shown):
            found = {items.get(part, part) for part in now.split(",")}
            if found != set(value.split(",")):
                choices = ", ".join(items.values()) or "".join(
                    re.findall(r"min=.*max=[-\d]+", shown)
                )
                raise InputError(
                    f"{mixer}: the control {name!r} does not take {value!r}. In the rig's mixer "
                    f"table, use one of {choices or 'true, false'}."
                )
    return True


def _amixer(mixer: str, *words: str) -> tuple[int, str, str]:
    import subprocess

    try:
        done = subprocess.run(
            ["amixer", "-D", mixer, "--", *words],
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(
            f"Cannot run amixer for the mixer settings of {mixer}: {error}. Install alsa-utils."
        ) from error
    complaint = done.stderr.strip().rpartition("\n")[2].removeprefix("amixer: ")
    return done.returncode, done.stdout, complaint
