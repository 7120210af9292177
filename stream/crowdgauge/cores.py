"""How many cores this process may run on, which can be fewer than the machine has."""

from numba import config

CORES: int = config.NUMBA_DEFAULT_NUM_THREADS
