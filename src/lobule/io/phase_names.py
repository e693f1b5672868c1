"""What the name of a series or file says about its place in a DCE exam."""

import re

_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth")
_PRE = {"pre", "precontrast", "precon", "pregad", "baseline", "native", "nativ", "unenhanced"}
_POST = {"post", "postcontrast", "postcon", "postgad"}
_NUMBERED = re.compile(r"^ph(\d+)/|(?<![a-z0-9])(\d+)(?:st|nd|rd|th)(?![a-z])")


def words(name: str) -> list[str]:
    """Split a name into lower-case words and numbers.

    >>> words("t1_fl3d preContrast2")
    ['t', '1', 'fl', '3', 'd', 'pre', 'contrast', '2']
    """
    return re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def says_pre(name: str) -> bool:
    found = set(words(name))
    return bool(found & _PRE) and not found & _POST


def says_post(name: str) -> bool:
    found = set(words(name))
    return not found & _PRE and bool(found & _POST or post_number(name) or "+c" in name.lower())


def post_number(name: str) -> int | None:
    """Return which post-contrast phase a name claims to be.

    >>> [post_number(name) for name in ("Ph2/ax dyn", "ax dyn 1st pass", "third_pass", "ax 3d")]
    [2, 1, 3, None]
    """
    if match := _NUMBERED.search(name.lower()):
        return int(match[1] or match[2])
    return next((_ORDINALS.index(word) + 1 for word in words(name) if word in _ORDINALS), None)
