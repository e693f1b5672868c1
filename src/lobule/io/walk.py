"""The files of a folder tree."""

import os
from collections.abc import Iterator
from pathlib import Path

from lobule.errors import InputError
from lobule.io.limits import MAX_FILES
from lobule.schema import RESULT_MARK


def walk(root: Path) -> Iterator[str]:
    """Yield each file under `root`, a folder at a time and in order of name.

    Links are followed, once. Hidden files and folders, and lobule's own results, are passed over.
    """
    if not root.exists():
        raise InputError(f"There is no file or folder {root}. Check the path.")
    if not root.is_dir():
        yield str(root)
    seen, count = set(), 0
    for folder, folders, names in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        results = folder != str(root) and RESULT_MARK in folders and "run.json" in names
        if real in seen or results:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        if (count := count + len(names)) > MAX_FILES:
            raise InputError(f"{root} holds over {MAX_FILES:,} files. Give a smaller part of it.")
        for name in sorted(names):
            file = os.path.join(folder, name)  # noqa: PTH118 (millions of paths are kept as text)
            if not name.startswith(".") and os.path.isfile(file):  # noqa: PTH113
                yield file
