"""timer.py FILE COMMAND...: writes the command's wall seconds, CPU seconds and peak megabytes to FILE."""

import os
import sys
import time

file, *command = sys.argv[1:]
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
wall = time.perf_counter() - started
megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
with open(file, "w") as costs:
    print(wall, usage.ru_utime + usage.ru_stime, megabytes, file=costs)
sys.exit(os.waitstatus_to_exitcode(status))
