"""Saved results: files appear whole or not at all."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lobule.errors import InputError

PARTIAL_PREFIX = ".partial-"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL_PREFIX}{os.getpid()}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(text: str, path: Path) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(content: Any, path: Path) -> None:
    """Write strict JSON: arrays become lists, and NaN becomes null."""
    write_text(json.dumps(_plain(content), indent=1, ensure_ascii=False) + "\n", path)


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
