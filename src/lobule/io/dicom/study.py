"""What to read of one study, from its headers."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from lobule.core.exam import NO_DIFFUSION
from lobule.errors import InputError
from lobule.io.dicom.choose import Choice, NoDce, choose_dce
from lobule.io.dicom.frames import Frame
from lobule.io.dicom.stacks import stack_frames
from lobule.io.dicom.weighted import Weighted, choose_diffusion, is_diffusion


@dataclass(frozen=True, eq=False)
class Study:
    """The DCE phases or why there are none, the diffusion series, and a line on every series."""

    dce: Choice | None
    no_dce: str
    diffusion: Weighted
    lines: tuple[str, ...]

    @property
    def has_diffusion(self) -> bool:
        """Whether there is a diffusion series, be it readable or not."""
        return bool(self.diffusion.adc) or self.diffusion.lacking != NO_DIFFUSION


def choose_series(
    frames: Sequence[Frame],
    numbers: Collection[int] = (),
    b_values: Sequence[float] | None = None,
) -> Study:
    """Choose the DCE and the diffusion series. Each is among `numbers`, if any of them is such."""
    stacks = stack_frames(frames)
    if absent := set(numbers) - {stack.first.series_number for stack in stacks}:
        found = "; ".join(dict.fromkeys(stack.label for stack in stacks))
        raise InputError(f"There is no series {min(absent)}. Choose from {found}.")
    weighted = {stack.first.series_number for stack in stacks if is_diffusion(stack)}
    diffusion = choose_diffusion(stacks, list(numbers) if weighted & set(numbers) else [], b_values)
    weighted |= {stack.first.series_number for stack in diffusion.reasons}
    try:
        dce, no_dce = choose_dce(stacks, set(numbers) - weighted), ""
        reasons = dce.reasons | diffusion.reasons
    except InputError as error:
        only_diffusion = numbers and weighted.issuperset(numbers)
        if not (isinstance(error, NoDce) or only_diffusion):
            usable = diffusion.stacks if diffusion.b_values else filter(None, [diffusion.adc])
            named = ",".join(str(stack.first.series_number) for stack in usable)
            way_out = f" To use the diffusion images alone, give --series {named}." if named else ""
            raise InputError(f"{error}{way_out}") from None
        dce, no_dce = None, str(error)
        reasons = dict.fromkeys(stacks, "not used") | diffusion.reasons
    lines = tuple(dict.fromkeys(f"{stack.label}: {reasons[stack]}" for stack in stacks))
    return Study(dce, no_dce, diffusion, lines)
