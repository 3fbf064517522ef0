"""timer.py FILE COMMAND...: writes the command's wall seconds, CPU seconds and peak megabytes to FILE.

On Linux the memory is the sum of the peaks of all its processes, so what they share counts twice.
"""

import os
import sys
import time
from _thread import start_new_thread


def note_peaks(pid, peaks):
    try:
        with open(f"/proc/{pid}/status") as status:
            peaks.update((pid, int(line.split()[1])) for line in status if line.startswith("VmHWM"))
        for thread in os.listdir(f"/proc/{pid}/task"):
            with open(f"/proc/{pid}/task/{thread}/children") as children:
                for child in children.read().split():
                    note_peaks(int(child), peaks)
    except OSError:  # It has just ended.
        pass


def watch(pid, peaks):
    while True:
        time.sleep(0.05)
        note_peaks(pid, peaks)


file, *command = sys.argv[1:]
started, peaks = time.perf_counter(), {}
main = os.posix_spawn(command[0], command, os.environ)
start_new_thread(watch, (main, peaks))
_, status, usage = os.wait4(main, 0)
wall = time.perf_counter() - started
largest = usage.ru_maxrss / (2**10 if sys.platform == "darwin" else 1)
kilobytes = largest + sum(sorted(peaks.values())[:-1])
with open(file, "w") as costs:
    print(wall, usage.ru_utime + usage.ru_stime, kilobytes / 2**10, file=costs)
sys.exit(os.waitstatus_to_exitcode(status))
