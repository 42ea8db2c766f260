"""The clock that capture runs on. The soak test replaces these with faster ones."""

import threading
import time

now = time.monotonic
sleep = time.sleep


def wait(condition: threading.Condition, seconds: float) -> bool:
    """Whether `condition` was notified in time."""
    return condition.wait(seconds)
