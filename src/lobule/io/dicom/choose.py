"""Which series are the DCE phases, and why the others are not."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from lobule.core import Grid
from lobule.errors import InputError
from lobule.io.dicom.frames import Frame
from lobule.io.dicom.pixels import read_signal
from lobule.io.dicom.stacks import Stack, in_stored_order, same_place
from lobule.io.dicom.timing import plausible, read_clock
from lobule.io.dicom.weighted import is_diffusion
from lobule.io.phase_names import any_word, check_names, post_number, says_post, says_pre

# What a series is, by its ImageType and by its description. DERIVED alone says nothing, as Dixon
# water images carry it.
_NOT_PHASES = {
    "a mosaic": ({"MOSAIC"}, None),
    "a localizer": ({"LOCALIZER"}, any_word("loc|locali[sz]er|locator|scout|survey|calibration")),
    "a subtraction": (
        {"SUB", "SUBTRACTION"},
        any_word(r"sub|subs|subtr\w*|\(\d+/\d+/[\d.]+\)-\(\d+/\d+/[\d.]+\)"),
    ),
    "a projection or reformat": (
        {"MIP", "MPR", "REFORMATTED", "PROJECTION IMAGE", "MIP_SAG", "MIP_COR", "MIP_TRA"},
        any_word(r"mip|mpr|pjn|reformat\w*"),
    ),
    "a computed map": ({"SER", "PE1", "PE2"}, any_word(r"ser|pe\d+|ttp|pei|wash\W?(in|out)|cad")),
    "a Dixon image other than water": (
        {"F", "FAT", "IP", "OP", "IN_PHASE", "OUT_OF_PHASE", "OPP_PHASE"},
        re.compile(r"^(fat|ip|op|inphase|outphase) ?:|_(f|in|opp)$", re.IGNORECASE),
    ),
}
_FAT_SUPPRESSED = {"FS", "SFS", "WE"}
_SAYS_SUPPRESSED = any_word("fs|fat.?sat|spair|spir|stir|vibrant|thrive|water|dyn\\w*")
_SAYS_PLAIN = any_word("(non|no|w/?o).?(fs|fat.?sat)|nfs")


@dataclass(frozen=True, eq=False)
class Choice:
    """The frames of each DCE volume, in stored order, and a line on every series."""

    volumes: list[list[Frame]]
    grid: Grid
    names: list[str]
    series: list[int]
    t1: Stack | None
    reasons: dict[Stack, str]
    flags: dict[str, str]


class NoDce(InputError):
    """A study without a DCE series, as opposed to one whose DCE series is broken."""


def choose_dce(stacks: Sequence[Stack], numbers: Collection[int] = ()) -> Choice:
    """Pick the DCE phases among one study's stacks, or among the series `numbers` alone."""
    alone = len({stack.first.series_uid for stack in stacks}) == 1
    reasons = {stack: _objection(stack, numbers, alone) for stack in stacks}
    groups = _groups([stack for stack in stacks if not reasons[stack]], lenient=bool(numbers))
    chosen = _best(groups, reasons)
    if set(numbers) - {stack.first.series_number for stack in chosen}:
        raise InputError("The series given differ in grid or kind, so they are not one DCE series.")
    grid = _common_grid(chosen)
    phases = _phases(chosen, reasons, by_name=not numbers)
    volumes, grid = in_stored_order([frames for _, frames in phases], grid)
    for stack in chosen:
        places = [str(i) for i, (source, _) in enumerate(phases, 1) if source is stack]
        if places:
            span = " to ".join(dict.fromkeys((places[0], places[-1])))
            reasons[stack] = f"used, as DCE volume {span} of {len(phases)}"
    t1 = _plain_t1([stack for stack in stacks if stack not in chosen])
    if t1:
        reasons[t1] = "used, as the T1 image without fat suppression"
    return Choice(
        t1=t1,
        volumes=volumes,
        grid=grid,
        names=[stack.first.description for stack, _ in phases],
        series=list(dict.fromkeys(stack.first.series_number for stack, _ in phases)),
        reasons=reasons,
        flags=_doubts(chosen),
    )


def _objection(stack: Stack, numbers: Collection[int], alone: bool) -> str:
    """Return why a stack cannot hold DCE phases, or "" if it can."""
    frame = stack.first
    if numbers and frame.series_number not in numbers:
        return "not among the series given"
    if not frame.is_mr_volume:
        return f"not an MR volume ({frame.modality or 'unknown kind'})"
    if is_diffusion(stack):
        return "diffusion-weighted"
    types = {*frame.image_type[2:], frame.component}
    for reason, (marks, name) in _NOT_PHASES.items():
        if types & marks or (name and not numbers and name.search(frame.description)):
            return reason
    if not frame.is_magnitude:
        return "not a magnitude image"
    if not (numbers or alone or frame.is_t1_gradient_echo):
        return "not a T1-weighted gradient echo"
    return ""


def _groups(stacks: Sequence[Stack], *, lenient: bool) -> list[list[Stack]]:
    """Gather stacks that one protocol could have acquired, even if some lack slices."""
    groups: list[list[Stack]] = []
    for stack in sorted(stacks, key=lambda each: -len(each.slices)):
        for group in groups:
            named = lenient and all(stack.label != other.label for other in group)
            if same_place(group[0], stack) and (named or _same_protocol(group[0], stack)):
                group.append(stack)
                break
        else:
            groups.append([stack])
    return [sorted(group, key=stacks.index) for group in groups]


def _same_protocol(one: Stack, other: Stack) -> bool:
    def kind(frame: Frame) -> tuple[object, ...]:
        return frame.is_derived, bool(_FAT_SUPPRESSED & set(frame.options)), _variant(frame)

    return kind(one.first) == kind(other.first) and all(
        math.isclose(getattr(one.first, key) or 0, getattr(other.first, key) or 0, rel_tol=0.08)
        for key in ("repetition_time_ms", "echo_time_ms", "flip_angle_deg")
    )


def _variant(frame: Frame) -> tuple[bool, bool]:
    """Scanners also save a scan with motion corrected, or with distortion left in."""
    marks = {*frame.image_type, *frame.description.upper().split("_")[1:]}
    return "MOCO" in marks, "ND" in marks


def _best(groups: list[list[Stack]], reasons: dict[Stack, str]) -> list[Stack]:
    """Prefer three volumes or more, then originals, then the finer image, then more volumes."""

    def merit(group: list[Stack]) -> tuple[int, ...]:
        frame, count = group[0].first, sum(stack.n_volumes for stack in group)
        voxels = frame.rows * frame.columns * max(len(stack.slices) for stack in group)
        return min(count, 3), not frame.is_derived, voxels, count

    def plainness(group: list[Stack]) -> tuple[object, ...]:
        return *_variant(group[0].first), group[0].first.echo_time_ms or 0

    ranked = sorted(sorted(groups, key=plainness), key=merit, reverse=True)
    if not ranked or merit(ranked[0])[0] < 2:
        found = [f"{stack.label} is {why or 'a single phase'}" for stack, why in reasons.items()]
        raise NoDce(
            "Found no DCE series, which needs a pre-contrast phase and at least one after "
            f"contrast: {'; '.join(list(dict.fromkeys(found))[:12])}. "
            "Give the folder that holds all the phases."
        )
    for rival in ranked[1:]:
        twin = same_place(ranked[0][0], rival[0]) and plainness(rival) != plainness(ranked[0])
        if twin or merit(rival) != merit(ranked[0]):
            continue
        first, second = _numbers(ranked[0]), _numbers(rival)
        raise InputError(
            f"There are two DCE series, one in series {first} and one in {second}. "
            f"Choose one, as in --series {first}."
        )
    for group in ranked[1:]:
        lesser = "dynamic too, but derived, coarser or shorter, or another echo or version"
        single = "a single volume, of another geometry or protocol than the DCE series"
        reasons |= dict.fromkeys(group, lesser if merit(group)[0] > 1 else single)
    _check_strays(ranked[0], [stack for group in ranked[1:] for stack in group])
    return ranked[0]


def _check_strays(chosen: list[Stack], others: list[Stack]) -> None:
    """Refuse to leave out a phase that was planned again: the next would take its place."""
    first = chosen[0].first
    names = {stack.first.description for stack in chosen}
    for stack in others:
        sibling = stack.first.description in names or says_pre(stack.first.description)
        if (
            sibling
            and stack.n_volumes == 1
            and not any(map(says_pre, names))
            and (stack.first.rows, len(stack.slices)) == (first.rows, len(chosen[0].slices))
            and _same_protocol(stack, chosen[0])
            and sum(each.first.description == stack.first.description for each in others) == 1
        ):
            raise InputError(
                f"It seems that {stack.label} is a DCE phase, but it lies on another grid than "
                f"series {_numbers(chosen)}. If those hold the pre-contrast phase, give --series "
                f"{_numbers(chosen)}. Otherwise register the phases and give them as NIfTI."
            )


def _common_grid(stacks: list[Stack]) -> Grid:
    whole = max(stacks, key=lambda stack: len(stack.slices))
    for stack in stacks:
        apart = np.abs(whole.depths_mm[:, None] - stack.depths_mm).min(axis=1)
        if apart.max() > 0.25 * min(whole.first.pixel_spacing):
            raise stack.missing(whole.slices[int(apart.argmax())][0].position)
    return whole.grid()


def _phases(
    stacks: list[Stack], reasons: dict[Stack, str], *, by_name: bool
) -> list[tuple[Stack, list[Frame]]]:
    """Put the volumes in order: by the clock where it is sound, and else by series number."""

    def place(stack: Stack) -> tuple[int, bool, int]:
        name = stack.first.description
        return stack.first.series_number, not says_pre(name), post_number(name) or 0

    phases: list[tuple[Stack, list[Frame]]] = []
    for stack in sorted(stacks, key=place):
        reasons[stack] = "a copy of another series"
        for frames in stack.volumes():
            if not any(_is_copy(frames, earlier) for _, earlier in phases):
                phases.append((stack, frames))
    used = list(dict.fromkeys(stack for stack, _ in phases))
    starts = read_clock([frames for _, frames in phases], "AcquisitionTime")
    if len(used) > 1 and starts is not None and plausible(np.sort(starts), "AcquisitionTime"):
        phases = [phases[i] for i in np.argsort(starts)]
    elif len(set(map(place, used))) < len(used):
        raise InputError(
            "Neither clocks, numbers nor names put the DCE series in order. Export them again with "
            "their times, or convert them to NIfTI files that are named in order."
        )
    pre = [stack.n_volumes == 1 and says_pre(stack.first.description) for stack, _ in phases]
    if pre[-1] and not any(pre[:-1]):  # numbered last, as some exports do
        phases, pre = phases[-1:] + phases[:-1], pre[::-1]
    # A word that every name has is the protocol's, not the phase's.
    start = max((i for i in range(len(pre)) if pre[i] and not all(pre[i:])), default=0)
    reasons |= {stack: "before the pre-contrast phase" for stack, _ in phases[:start]}
    phases = phases[start:]
    if len(phases) < 2 or (by_name and all(pre) and len(pre) == 2):
        raise NoDce(
            "Found only a single phase, or repeats of it. Give the folder with all of them."
        )
    if by_name:
        numbers = _numbers([stack for stack, _ in phases])
        check_names(
            [stack.first.description for stack, _ in phases],
            f"Add it to the folder, or give --series {numbers} if these are all the phases.",
        )
    return phases


def _is_copy(one: list[Frame], other: list[Frame]) -> bool:
    def clocks(frame: Frame) -> tuple[object, ...]:
        return frame.acquisition_s, frame.trigger_ms, frame.temporal_position

    return clocks(one[0]) == clocks(other[0]) and all(
        np.array_equal(*read_signal(pair)) for pair in zip(one, other, strict=True)
    )


def _plain_t1(stacks: Sequence[Stack]) -> Stack | None:
    """Return the T1 volume without fat suppression; of several, the finest before contrast."""

    def fits(stack: Stack) -> bool:
        frame, name = stack.first, stack.first.description
        suppressed = _FAT_SUPPRESSED & set(frame.options) or _SAYS_SUPPRESSED.search(name)
        if _objection(stack, (), alone=True) or frame.is_derived or stack.n_volumes != 1:
            return False
        try:
            stack.volumes(), stack.grid()
        except InputError:
            return False
        intact = len(stack.slices) > 4 and not any(each.truncated for each in stack.frames)
        plain = _SAYS_PLAIN.search(name) or (any_word("t1w?").search(name) and not suppressed)
        return intact and bool(plain) and "t2" not in name.lower()

    def merit(stack: Stack) -> tuple[bool, int]:
        return not says_post(stack.first.description), len(stack.frames) * stack.first.rows

    return max(filter(fits, stacks), key=merit, default=None)


def _doubts(stacks: list[Stack]) -> dict[str, str]:
    frame, flags = stacks[0].first, {}
    if not frame.is_t1_gradient_echo:
        flags["sequence"] = "The series is not a T1-weighted gradient echo, so it may not be DCE."
    philips = (frame.manufacturer or "").upper().startswith("PHILIPS")
    if philips and len(stacks) > 1 and not all(stack.first.philips_slope for stack in stacks):
        flags["scale lost"] = (
            "Philips scales each series on its own, and the private tag that undoes this is gone. "
            "Enhancement may be wrong: export again with private tags kept."
        )
    return flags


def _numbers(stacks: Sequence[Stack]) -> str:
    return ",".join(dict.fromkeys(str(stack.first.series_number) for stack in stacks))
