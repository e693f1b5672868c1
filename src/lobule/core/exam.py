"""An exam: the images of one visit, and what is known about how they were acquired."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from lobule.core.diffusion import MAX_B_VALUE, MIN_B_SPAN
from lobule.core.grid import Grid, Window
from lobule.core.preview import preview_html
from lobule.core.volume import Mask, Volume, read_only, require_same_grid
from lobule.errors import GridError, InputError, Undefined

Images = Literal["dce", "diffusion", "image", "t2", "ultrafast", "any"]
Transform = Callable[[NDArray[np.float64]], NDArray[np.float64]]
"""Takes (n, 3) points of one series, in LPS mm, to where the same tissue lies in another."""

SINGLE = "image"  # the name of an image that came alone, among `other_images`
SIMULATOR = "lobule simulator"  # the manufacturer of simulated images
NO_DCE = "The exam has no DCE series."
NO_DIFFUSION = "The exam has no diffusion series or ADC map."
NO_T2 = "The exam has no T2-weighted series. If it has, name it with --image t2=SERIES."
NO_ULTRAFAST = (
    "The exam has no ultrafast frames. If it has, give their times, or name their series with "
    "--image ultrafast=SERIES."
)
LONGEST_FRAME_S, FEWEST_FRAMES = 12.0, 5  # of an ultrafast series


@dataclass(frozen=True, kw_only=True)
class Acquisition:
    """The scanner and its settings. What the files do not say is None."""

    manufacturer: str | None = None
    model: str | None = None
    field_strength_t: float | None = None
    repetition_time_ms: float | None = None
    echo_time_ms: float | None = None
    flip_angle_deg: float | None = None
    contrast_agent: str | None = None
    contrast_volume_ml: float | None = None
    patient_weight_kg: float | None = None


@dataclass(frozen=True, eq=False)
class Dce:
    """A dynamic contrast-enhanced series.

    Attributes
    ----------
    array
        Read-only signal, indexed (phase, slice, row, column); phase 0 is before contrast. It may
        be of an integer type, to halve the memory of a whole exam: convert before arithmetic.
    times_s
        Seconds from injection to each phase's centre, or None when unknown. The first is not
        positive, and may be long before the injection.
    injection_assumed
        Whether nothing recorded the injection, so that all the times may be too early by its delay.
    """

    array: NDArray[Any]
    grid: Grid
    times_s: NDArray[np.float64] | None = None
    acquisition: Acquisition = field(default_factory=Acquisition)
    injection_assumed: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "array", read_only(self.array))
        if self.array.shape[1:] != self.grid.shape:
            raise GridError(f"The phases are {self.array.shape[1:]}; the grid {self.grid.shape}.")
        if self.n_post < 1:
            raise InputError(
                "A DCE exam needs a pre-contrast phase and at least one after contrast; found a "
                "single phase. Give the folder or 4D file that holds all the phases. If it is an "
                "ADC map, put adc in its name, or give it with --adc too."
            )
        if self.times_s is not None:
            object.__setattr__(self, "times_s", read_only(np.array(self.times_s, dtype=float)))
            self._check_times(self.times_s)

    def _check_times(self, times: NDArray[np.float64]) -> None:
        if times.shape != (len(self.array),):
            raise InputError(
                f"The exam has {len(self.array)} phases but {times.size} times were given. "
                "Give one time per phase, the pre-contrast phase first."
            )
        if not (
            np.isfinite(times).all() and (np.diff(times) > 0).all() and times[0] <= 0 < times[1]
        ):
            raise InputError(
                "Phase times are seconds from injection: they must increase, with the pre-contrast "
                f"phase at or below 0 and the others above, as in 0,90,180. Got {times.tolist()}."
            )

    @property
    def n_post(self) -> int:
        """The number of phases after contrast."""
        return len(self.array) - 1

    def known_times_s(self) -> NDArray[np.float64]:
        """Return `times_s`, for a value that is undefined without them."""
        if self.times_s is None:
            raise Undefined("the phase times are unknown; give them with --times")
        return self.times_s

    def phase(self, index: int) -> Volume:
        """Return one phase: 0 is before contrast, 1 the first after it, and -1 the last."""
        if not -len(self.array) <= index <= self.n_post:
            raise Undefined(f"the exam has no phase {index}, only {self.n_post} after contrast")
        return Volume(self.array[index], self.grid)

    def crop(self, window: Window) -> Self:
        return replace(self, array=self.array[(slice(None), *window)], grid=self.grid.crop(window))

    def on(self, grid: Grid) -> Self:
        """Return the same voxels on a flip, permutation or crop of this series' grid."""
        return replace(self, array=self.grid.view(self.array, grid), grid=grid)

    def inside(self, mask: Mask) -> NDArray[np.float64]:
        """Return the signal curves of the voxels in `mask`, as (phase, voxel)."""
        require_same_grid(self.grid, mask.grid)
        return self.crop(mask.window).array[:, mask.array[mask.window]].astype(np.float64)


@dataclass(frozen=True, eq=False)
class Dwi:
    """A diffusion-weighted series.

    Attributes
    ----------
    array
        Read-only signal, indexed (volume, slice, row, column), in the order of acquisition.
    b_values
        Each volume's b-value in s/mm2. Directions and repeats share one.
    """

    array: NDArray[Any]
    grid: Grid
    b_values: NDArray[np.float64]
    acquisition: Acquisition = field(default_factory=Acquisition)

    def __post_init__(self) -> None:
        object.__setattr__(self, "array", read_only(self.array))
        object.__setattr__(self, "b_values", read_only(np.array(self.b_values, dtype=float)))
        if self.array.shape[1:] != self.grid.shape:
            raise GridError(f"The volumes are {self.array.shape[1:]}; the grid {self.grid.shape}.")
        b = self.b_values
        if b.shape != (len(self.array),):
            raise InputError(
                f"The diffusion series has {len(self.array)} volumes but {b.size} b-values were "
                "given. Give one for each volume, in stored order."
            )
        if not ((b >= 0) & (b <= MAX_B_VALUE)).all() or np.ptp(b) < MIN_B_SPAN:
            raise InputError(
                f"ADC needs two or more different b-values, in s/mm2 from 0 to {MAX_B_VALUE:,}, "
                f"but they are {b.tolist()}. Give the right ones, as in --b-values 0,800."
            )


@dataclass(frozen=True, eq=False, kw_only=True)
class Exam:
    """The images of one visit. It holds no outcome, and no name or birth date.

    Attributes
    ----------
    dce, dwi
        The dynamic and the diffusion series. An exam has at least one of them, `adc`, or a
        single image.
    adc
        An ADC map from the scanner or the user, in 10^-6 mm2/s, on its own grid.
    t1
        A T1-weighted image without fat suppression, on its own grid, if the exam has one.
    t10_ms
        A map of T1 before contrast, on any grid, if the user has one.
    other_images
        Any further series by name, such as "t2", each on its own grid. "image" is an image that
        came alone, of any organ.
    to_reference
        By a series' name, the transform from it to `grid`. A series that has none is taken to lie
        where its patient coordinates say.
    motion_undone
        For each phase of `dce` that was corrected for motion, the transform that was undone.
    as_read
        If the phases have been overwritten, what identifies the images as they were.
    tissues
        Masks that the user supplied, on `grid`, by name: "breast" or "fgt".
    patient_id, exam_id
        What the files call the patient and the visit; "" when they do not say.
    series
        One line for each series found: whether it was used, and why.
    assumptions
        What had to be assumed to read the exam.
    flags
        Doubts about the images, as sentences under short names.
    why_absent
        Why the files gave no "dce", "diffusion", "t2" or "ultrafast", where they gave none.
    dicom_files, diffusion_files
        The files of one volume on `grid`, and of one on the diffusion grid, for DICOM exports
        to refer to.
    simulated
        Whether lobule's simulator made the images.
    """

    dce: Dce | None = None
    dwi: Dwi | None = None
    adc: Volume | None = None
    t1: Volume | None = None
    t10_ms: Volume | None = None
    other_images: Mapping[str, Dce | Dwi | Volume] = field(default_factory=dict)
    to_reference: Mapping[str, Transform] = field(default_factory=dict)
    motion_undone: tuple[Transform, ...] = ()
    tissues: Mapping[str, Mask] = field(default_factory=dict)
    patient_id: str = ""
    exam_id: str = ""
    series: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    flags: Mapping[str, str] = field(default_factory=dict)
    why_absent: Mapping[str, str] = field(default_factory=dict)
    dicom_files: tuple[str, ...] = field(default=(), repr=False)
    diffusion_files: tuple[str, ...] = field(default=(), repr=False)
    simulated: bool = False
    as_read: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if not (self.dce or self.dwi or self.adc or self.single):
            raise InputError(
                "An exam needs a DCE series, a diffusion series, an ADC map or a single image."
            )

    @property
    def single(self) -> Volume | None:
        """The image that came alone, in place of a DCE series."""
        image = self.other_images.get(SINGLE)
        return image if isinstance(image, Volume) and not self.dce else None

    @property
    def ultrafast(self) -> Dce | None:
        """The series of that name, or else the quick frames with which the DCE series begins."""
        if isinstance(own := self.other_images.get("ultrafast"), Dce):
            return own
        if (
            self.dce is None
            or (times := self.dce.times_s) is None
            or times[1] > 3 * LONGEST_FRAME_S
        ):
            return None
        n = 2 + int(np.cumprod(np.diff(times[1:]) <= LONGEST_FRAME_S).sum())
        quick = replace(self.dce, array=self.dce.array[:n], times_s=times[:n])
        return quick if n >= FEWEST_FRAMES else None

    @property
    def images(self) -> dict[str, Dce | Dwi | Volume]:
        """Every series and map that the exam has, by name."""
        own = {name: getattr(self, name) for name in ("dce", "dwi", "adc", "t1", "t10_ms")}
        return {name: x for name, x in own.items() if x is not None} | dict(self.other_images)

    @property
    def grid(self) -> Grid:
        """The grid of the exam's masks and maps: that of DCE, diffusion or the single image."""
        return next(iter(self.images.values())).grid

    @property
    def acquisition(self) -> Acquisition:
        """The scanner and the settings of the series that gives `grid`."""
        return next((each.acquisition for each in (self.dce, self.dwi) if each), Acquisition())

    def lacks(self, images: Images) -> str:
        """Return why the exam has no such images and what would help, or "" if it has them."""
        if not self.dce and (images == "dce" or (images == "image" and not self.single)):
            return self.why_absent.get("dce", NO_DCE)
        if images == "diffusion" and not (self.dwi or self.adc):
            return self.why_absent.get(images, NO_DIFFUSION)
        if images == "t2" and "t2" not in self.other_images:
            return self.why_absent.get(images, NO_T2)
        if images == "ultrafast" and not self.ultrafast:
            return self.why_absent.get(images, NO_ULTRAFAST)
        return ""

    def known_dce(self) -> Dce:
        """Return `dce`, for a value that is undefined without it."""
        if self.dce is None:
            raise Undefined("the exam has no DCE series")
        return self.dce

    def __repr__(self) -> str:
        dce, grid = self.dce, self.grid
        lines = [
            f"{'Simulated exam' if self.simulated else 'Exam'} {self.patient_id} {self.exam_id}"
        ]
        if dce:
            times = "unknown times" if dce.times_s is None else f"{dce.times_s.round().tolist()} s"
            lines.append(f"{len(dce.array)} phases at {times}")
        if self.dwi:
            lines.append(f"diffusion at b = {self.dwi.b_values.round().tolist()} s/mm2")
        spacing = " x ".join(f"{mm:.3g}" for mm in grid.spacing_mm)
        lines.append(f"{grid.plane}, {' x '.join(map(str, grid.shape))} voxels of {spacing} mm")
        return "\n  ".join([*lines, *self.series, *self.assumptions, *self.flags.values()])

    def _repr_html_(self) -> str:
        pictures = {}
        if dce := self.dce:
            rise = np.subtract(dce.array[1], dce.array[0], dtype=np.float32)
            pictures["First subtraction, projected"] = rise, dce.grid
        if dwi := self.dwi:
            pictures["Highest b-value, projected"] = dwi.array[dwi.b_values.argmax()], dwi.grid
        if single := self.single:
            pictures["The image, projected"] = single.array, single.grid
        return preview_html(repr(self), pictures)
