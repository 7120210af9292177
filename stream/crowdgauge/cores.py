"""How many cores this process may run on, which can be fewer than the machine has."""

import os

CORES = len(os.sched_getaffinity(0))
