"""The files of a folder tree, and which of them are DICOM."""

import os
from collections.abc import Iterator
from pathlib import Path

from lobule.errors import InputError
from lobule.io.limits import MAX_FILES
from lobule.schema import RESULT_MARK

_RESULTS = {"run.json", "exam.json"}


def walk(root: Path) -> Iterator[str]:
    """Yield each file under `root`, a folder at a time and in order of name.

    Its last part may be a pattern, such as P1_*. Links are followed, once. Hidden files and
    folders, and lobule's own results, are passed over.
    """
    if not root.exists():
        matches = (
            sorted(filter(Path.exists, root.parent.glob(root.name))) if "*" in root.name else []
        )
        if not matches:
            raise InputError(f"There is no file or folder {root}. Check the path.")
        yield from (file for match in matches for file in walk(match))
        return
    if not root.is_dir():
        yield str(root)
    seen, count = set(), 0
    for folder, folders, names in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        results = RESULT_MARK in folders and folder != str(root) and _RESULTS & set(names)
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


def is_dicom(file: str | os.PathLike[str]) -> bool:
    """Look for the DICM mark, or for the first tag of a file that was saved without one."""
    with open(file, "rb") as stream:  # noqa: PTH123 (millions of paths are kept as text)
        start = stream.read(132)
    return start[128:] == b"DICM" or (start[:2] in (b"\2\0", b"\b\0") and start[3:4] == b"\0")
