"""One of the regions that a mask file holds."""

from collections.abc import Callable
from dataclasses import dataclass

from lobule.core import Mask


@dataclass(frozen=True)
class Segment:
    """A region's number and name in its file. Its voxels are made only when they are wanted."""

    number: int
    name: str
    draw: Callable[[int], Mask]

    @property
    def mask(self) -> Mask:
        return self.draw(self.number)

    def __str__(self) -> str:
        return f'{self.number} ("{self.name}")' if self.name else str(self.number)
