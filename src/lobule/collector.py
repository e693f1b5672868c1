"""Python's garbage collector, in the processes that are lobule's own."""

import atexit
import gc

_NEW_OBJECTS = 500_000  # between two collections; Python's own choice is 700 to 2,000


def collect_seldom() -> None:
    """Look for cycles less often, and not at all while the process ends.

    Importing and compiling make millions of objects that all stay in use. Searching them again
    and again takes a tenth of a command's time, and a fifth of its first run's.
    """
    gc.set_threshold(_NEW_OBJECTS)
    atexit.register(gc.freeze)
