"""Print, for each core, the longest time for which even the highest priority could not run."""

import json
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor


def watch(core):
    os.sched_setaffinity(0, {core})
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(99))
    longest_s, now = 0.0, time.monotonic()
    end = now + float(sys.argv[1])
    while now < end:
        time.sleep(0.002)
        before, now = now, time.monotonic()
        longest_s = max(longest_s, now - before)
    return longest_s


cores = os.sched_getaffinity(0)
with ProcessPoolExecutor(len(cores)) as pool:
    print(json.dumps(list(pool.map(watch, cores))))
