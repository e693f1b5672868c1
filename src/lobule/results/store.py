"""Writing results safely: one run writes at a time, and files appear whole or not at all."""

import hashlib
import json
import math
import os
import platform
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64

from lobule.errors import InputError
from lobule.schema import RESULT_MARK
from lobule.version import __version__

if TYPE_CHECKING:
    import pandas as pd

PARTIAL_PREFIX = ".partial-"


@contextmanager
def claim(folder: Path, names: Sequence[str], *, unless: str = "") -> Iterator[None]:
    """Lock `folder` for one run, which will write the files `names` in it.

    The operating system releases the lock however the process ends. The folder is refused if:

    - another run holds it;
    - one of the `names` exists, and lobule did not write it; or
    - lobule has written the name `unless` there, which marks another kind of result.
    """
    from filelock import FileLock, Timeout

    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and results need a folder. Choose another name.")
    mark = folder / RESULT_MARK
    if unless and (mark / f"{unless}.owned").exists():
        raise InputError(f"{folder} holds the results of a cohort. Choose another output folder.")
    for name in names:
        if (folder / name).exists() and not (mark / f"{name}.owned").exists():
            raise InputError(
                f"{folder} holds {name}, which lobule did not write and would replace. "
                "Choose another output folder."
            )
    mark.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(mark / "lock").acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another run is writing to {folder}. Wait for it, or choose another folder."
        ) from None
    with lock:
        for name in names:
            (mark / f"{name}.owned").touch()
        remove_partial(folder)
        yield


def remove_partial(folder: Path) -> None:
    """Remove what a killed run left half written in `folder` itself."""
    for partial in folder.glob(f"{PARTIAL_PREFIX}*"):
        if not partial.name.endswith("-review.csv"):  # a review server may be writing that now
            partial.unlink(missing_ok=True)


def digest(*parts: Any) -> str:
    """Return a short hash of arrays and of anything that JSON can hold."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            total.update(f"{part.dtype}{part.shape}".encode())
            total.update(np.ascontiguousarray(part).data)
        else:
            total.update(json.dumps(_plain(part), sort_keys=True).encode())
    return total.hexdigest()[:16]


@cache
def program() -> dict[str, str]:
    """Return the versions of lobule and its numerical libraries, and a hash of lobule's code."""
    return {"lobule": __version__, "lobule_code": _source_hash(".")} | _libraries()


def code(*parts: str) -> str:
    """Hash some of lobule's packages or files, and the libraries, for a stage's cache key."""
    return digest([_source_hash(part) for part in parts], _libraries())


@cache
def _libraries() -> dict[str, str]:
    names = ("numpy", "scipy", "numba", "pydicom", "simpleitk", "scikit-learn")
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in names}


@cache
def _source_hash(part: str) -> str:
    """Hash a package or file, with its templates and weights, whatever its line endings."""
    root, total = Path(__file__).parents[1] / part, xxh3_64()
    for path in [root] if root.suffix else sorted(root.rglob("*.*")):
        if "__pycache__" not in path.parts and not path.name.startswith("."):
            content = path.read_bytes()
            total.update(content if path.suffix == ".onnx" else content.replace(b"\r\n", b"\n"))
    return total.hexdigest()


@contextmanager
def atomic(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block ends without an error.

    With `durable`, the content is flushed to disk first, so that it survives a power cut. Use that
    for a person's work, which cannot be computed again.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL_PREFIX}{os.getpid()}-{path.name}")
    try:
        yield partial
        if durable:
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(text: str, path: Path, *, durable: bool = False) -> None:
    with atomic(path, durable=durable) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(content: Any, path: Path, *, durable: bool = False) -> None:
    """Write strict JSON: arrays become lists, and NaN becomes null."""
    write_text(
        json.dumps(_plain(content), indent=1, ensure_ascii=False) + "\n", path, durable=durable
    )


def save_table(frame: "pd.DataFrame", path: Path) -> None:
    from lobule.io.tables import write_table

    with atomic(path) as partial:
        write_table(frame, partial)


def save_rows(header: Iterable[str], rows: Iterable[Iterable[Any]], path: Path) -> None:
    from lobule.io.tables import write_rows

    with atomic(path) as partial:
        write_rows(header, rows, partial)


def save_arrays(arrays: Mapping[str, Any], path: Path) -> None:
    """Write a zip file of gzipped arrays. ISA-L packs them several times faster than zipfile."""
    from isal import igzip

    with atomic(path) as partial, ZipFile(partial, "w") as file:
        for name, array in arrays.items():
            np.save(plain := BytesIO(), array)
            file.writestr(f"{name}.npy.gz", igzip.compress(plain.getbuffer(), 1, mtime=0))


def load_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """Read what `save_arrays` wrote, or the plain .npz file of lobule 0.1."""
    from isal import igzip

    arrays = {}
    with ZipFile(path) as file:
        for member in file.namelist():
            name, _, packed = member.rpartition(".npy")
            with file.open(member) as content:
                arrays[name] = np.lib.format.read_array(igzip.open(content) if packed else content)
    return arrays


def read_json(path: Path, *, newest_version: int) -> dict[str, Any]:
    """Read one of lobule's own files, whose format must not be newer than `newest_version`."""
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
        too_new = content["format_version"] > newest_version
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{path} is missing, damaged or not lobule's. Make it again.") from None
    if too_new:
        raise InputError(f"{path} was written by a newer lobule. Upgrade lobule to read it.")
    return dict(content)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value
