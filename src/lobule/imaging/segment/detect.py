"""Finding what enhances like a tumor, with no hint from the user.

The search grows a blob from each peak of enhancement, drops those that are vessels, skin or lymph
nodes, and ranks the rest. Two terms recur:

- The *rise* is the signal after contrast less the signal before it.
- *Solidity* tells masses from vessels. It is the highest value of a blob's mask after smoothing by
  a Gaussian with an SD of 2.5 mm: near 1 for a large mass, and near 0 for a thin vessel.

`docs/segmentation-method.md` describes the method for users.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import ndimage, special

from lobule.core import Dce, Mask, Window
from lobule.imaging.coarse import Image, Region, blur, largest_near, voxels
from lobule.imaging.ranks import median
from lobule.imaging.segment.breast import Breasts
from lobule.imaging.segment.outline import Blob, grow, outline_lesion, with_necrosis
from lobule.imaging.segment.uptake import Uptake, signal_ratio

_PEAKS, _MOST_PEAKS = 30, 200
_FRUITLESS = 5  # past the usual peaks, the search ends after so many with no sure lesion
_SKIN_MM = 1.5
_INVASION_MM = 5.0  # how far a tumor's outline may pass the chest wall
_SURE_EVIDENCE = 0.75
_SOLID_MM = 2.5
_ROUND_MM = 6.0
_LINES = np.indices((5, 5, 5)).reshape(3, -1).T[:62] - 2.0  # directions, evenly enough spread
_LINES /= np.linalg.norm(_LINES, axis=1, keepdims=True)
_MIN_SOLIDITY = 0.22  # a little under the solidity of a ball 6 mm wide
_SLIGHT = 0.52  # the solidity of a ball 8 mm wide; a less solid blob must be round
_TINY = 0.42  # that of a ball 7 mm wide; a less solid blob must touch no vessel
_MIN_FALL = 0.6
# The least share of a peak's rise that must be left after more smoothing. A vessel keeps 0.45.
_THICK = 0.58


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidate:
    """A possible tumor, as the coarse overview of the exam shows it.

    Attributes
    ----------
    peak, point_mm
        Where it enhances most, as a voxel's index and in LPS millimetres.
    tight
        Whether it was grown with the higher threshold; see `grow`.
    enhancement
        The early rise of its brighter half, divided by the signal before contrast.
    gland_enhancement
        The upper quartile of the same ratio in the rest of the gland.
    evidence
        How clearly it differs from the gland. This adds up how much more it enhances, how much more
        it washes out, and how much it stands out from its surroundings.
    solidity
        See the module's docstring.
    score
        What candidates are ranked by. It grows with both evidence and size.
    """

    blob: Blob
    peak: NDArray[np.intp]
    tight: bool
    point_mm: tuple[float, ...]
    volume_mm3: float
    enhancement: float
    gland_enhancement: float
    evidence: float
    solidity: float
    score: float

    @property
    def convincing(self) -> bool:
        """Whether the evidence is enough. A thin or small lesion needs more than a solid one."""
        needed = np.interp(self.solidity, (0.55, 0.9), (0.85, 0.43))
        return bool(self.evidence >= needed and self.enhancement >= 0.4)

    @property
    def doubtful(self) -> bool:
        return self.evidence < _SURE_EVIDENCE or not self.convincing

    def __str__(self) -> str:
        point = ",".join(f"{mm:.0f}" for mm in self.point_mm)
        size = f"about {self.volume_mm3 / 1000:.1f} ml"
        return f"at {point} in LPS mm ({size}, enhancing by {100 * self.enhancement:.0f} %)"


def find_candidates(uptake: Uptake) -> list[Candidate]:
    """Return the possible tumors. The convincing ones come first, each group by falling score."""
    search = _Search(uptake)
    found, tried, allowed, faintest = [], 0, _PEAKS, 0.0
    for peak in search.peaks():
        if search.visited[tuple(peak)]:
            continue
        if (tried := tried + 1) > allowed or search.height[tuple(peak)] < faintest:
            break
        if candidate := search.visit(peak):
            found.append(candidate)
            if not candidate.doubtful:
                allowed = min(max(allowed, tried + _FRUITLESS), _MOST_PEAKS)
                faintest = max(faintest, 0.1 * float(search.height[tuple(peak)]))
    # Judge each candidate again. The first time, lesions that had not yet been found counted as
    # gland, and made it seem to enhance more than it does.
    found = [search.judge(each.blob, each.peak, tight=each.tight) or each for each in found]
    found = [_among_peers(candidate, found) for candidate in found]
    return sorted(found, key=lambda candidate: (not candidate.convincing, -candidate.score))


def outline_in_breast(
    dce: Dce, point_mm: NDArray | tuple[float, ...], breasts: Breasts, *, tight: bool = False
) -> Mask:
    """Outline the lesion at a point, keeping it out of the skin and the chest."""
    room = np.minimum(breasts.view.depth_mm - _SKIN_MM, _INVASION_MM - breasts.behind_mm)
    coarse = breasts.view.coarse
    return outline_lesion(
        dce.on(coarse.fine), point_mm, lambda window: coarse.enlarge(room, window) > 0, tight=tight
    ).padded(dce.grid)


class _Search:
    """The images that a search reads, and the voxels that it has already visited."""

    def __init__(self, uptake: Uptake) -> None:
        self.uptake, self.breasts, self.grid = uptake, uptake.breasts, uptake.grid
        self.pre, self.rise = uptake.pre, uptake.rise
        under_skin = self.breasts.view.depth_mm > _SKIN_MM
        # Let blobs grow a little way into the chest, so that one which comes from there can be
        # recognized and dropped.
        self.allowed = under_skin & (self.breasts.behind_mm < 14)
        self.height = blur(self.rise * under_skin, self.grid, 2.5) / uptake.gain
        # The share of each voxel's surroundings that is inside the body. In the nipple it is about
        # half.
        self.buried = blur(self.breasts.view.occupancy, self.grid, 5)
        self.visited = np.zeros(self.grid.shape, bool)
        self.gland = uptake.gland.copy()

    def peaks(self) -> NDArray[np.intp]:
        """Return the voxels of the breast where enhancement peaks, the highest first.

        Most peaks lie on vessels, so a peak is kept only if it is round or survives smoothing.
        """
        height = self.height
        tops = height == largest_near(height, voxels(self.grid, 4))
        peaks = np.argwhere(tops & self.allowed & (self.breasts.behind_mm < 2) & (height > 0))
        at = tuple(peaks.T)
        thick = height[at] * self.uptake.gain[at] > _THICK * self.uptake.calm_rise[at]
        peaks = peaks[thick | self._are_round(peaks)]
        return peaks[np.argsort(-height[tuple(peaks.T)], kind="stable")]

    def read(self, window: Window) -> tuple[Image, Image, Region]:
        return self.pre[window], self.rise[window], self.allowed[window] & ~self.visited[window]

    def visit(self, peak: NDArray[np.intp]) -> Candidate | None:
        """Grow a blob from a peak, and return it if it is like a tumor."""
        blob = grow(self.read, self.grid, peak)
        if blob is None:
            return None
        best = self.judge(blob, peak, tight=False)
        if best and not best.convincing and best.solidity > 0.8:  # it may have run into gland
            core = grow(self.read, self.grid, peak, tight=True)
            other = core and self.judge(core, peak, tight=True)
            if other and other.convincing:
                best = other
        own = largest_near(blob.region, 1)
        self.visited[blob.window] |= own
        if best and best.convincing:
            self.gland[blob.window] &= ~own
        return best

    def judge(self, blob: Blob, peak: NDArray[np.intp], *, tight: bool) -> Candidate | None:
        """Describe a blob, unless it is a vessel, skin, a nipple, a lymph node or in the chest."""
        window, region = blob.window, blob.region
        whole = with_necrosis(region, self.pre[window])
        volume_mm3 = int(whole.sum()) * self.grid.voxel_mm3
        solidity = float(blur(whole.astype(np.float32), self.grid, _SOLID_MM).max())
        is_vessel = solidity < min(0.85 * _solidity_of_ball(volume_mm3), 0.72)
        outlying = self._outlying(peak)
        if is_vessel or solidity < _MIN_SOLIDITY + 0.55 * outlying or self._is_misplaced(blob):
            return None
        is_round = bool(self._are_round(peak[None])[0])
        if solidity < _SLIGHT and not is_round:
            return None
        # A bend or fork of a vessel.
        if solidity < _TINY and self._falls(peak[None]).min() < _MIN_FALL:
            return None
        pre, rise, ser, brightest_near = self._kinetics_of_blob(blob, is_round)
        # Leftover motion can put bright skin or gland where dark fat was, which looks like
        # enhancement. But the result is then no brighter than the tissue beside it was before.
        moved = solidity < 0.85 and pre + rise < 1.1 * brightest_near
        if rise <= 0 or (moved and self.breasts.view.fat_suppressed):
            return None

        gland = self.gland.copy()
        gland[window] &= ~largest_near(region, 1)
        gland_pre, gland_enhancement, _, gland_ser = self.uptake.background(gland)
        gland_pre *= float(self.uptake.gain[tuple(peak)])
        # The brighter part of any gland enhances more than the rest of it. So a large blob that
        # takes up most of the gland needs more evidence.
        taken = 1 - np.count_nonzero(gland) / (np.count_nonzero(self.gland) or 1)
        glandlike = np.interp(taken, (0.3, 0.6), (0, 1)) * np.interp(
            volume_mm3, (25e3, 5e4), (0, 1)
        )
        # Put a floor under the signal before contrast. Otherwise a faint ghost over dark fat would
        # seem to enhance strongly.
        enhancement = rise / max(pre, 0.7 * gland_pre, 0.2 * rise)
        evidence = (
            (enhancement - gland_enhancement)
            + 0.5 * float(np.clip(ser - gland_ser - 0.2, -0.2, 0.4))
            + 0.7 * float(np.clip(0.35 - blob.background / blob.level, -0.2, 0.2))
            - 0.25 * float(glandlike)
        )
        brightness = min(rise / max(gland_pre, 0.2 * rise) / enhancement, 1.5)  # against the gland
        weight = solidity**2 * brightness * (1 - 0.6 * outlying)
        return Candidate(
            blob=blob,
            peak=peak,
            tight=tight,
            point_mm=tuple(self.grid.to_patient(peak).tolist()),
            volume_mm3=volume_mm3,
            enhancement=enhancement,
            gland_enhancement=gland_enhancement,
            evidence=evidence,
            solidity=solidity,
            score=float(np.clip(max(evidence - 0.28, evidence / 10), 0, 1.8)) ** 1.5
            * volume_mm3**0.5
            * weight,
        )

    def _falls(self, peaks: NDArray[np.intp]) -> Image:
        """Return the share of each peak's rise that is lost 6 mm away, as (side, peak, line)."""
        rise, offsets = (
            self.uptake.calm_rise,
            (_LINES * _ROUND_MM / self.grid.spacing_mm).T[:, None],
        )
        ends = [
            ndimage.map_coordinates(rise, at, order=1, mode="nearest")
            for at in (peaks.T[..., None] - offsets, peaks.T[..., None] + offsets)
        ]
        return 1 - np.array(ends) / np.maximum(rise[tuple(peaks.T)], 1e-20)[:, None]

    def _are_round(self, peaks: NDArray[np.intp]) -> Region:
        """Say if the rise falls off every way from each peak. Along a vessel, it does not."""
        return self._falls(peaks).mean(axis=0).min(axis=1) > _MIN_FALL

    def _is_misplaced(self, blob: Blob) -> bool:
        """Say whether a blob lies in the skin, the nipple or the chest."""
        depth_mm = self.breasts.view.depth_mm[blob.window][blob.region]
        behind_mm = self.breasts.behind_mm[blob.window][blob.region]
        buried = self.buried[blob.window][blob.region]
        return bool(median(depth_mm) < 4 or buried.mean() < 0.75 or (behind_mm > 0).mean() > 0.4)

    def _kinetics_of_blob(self, blob: Blob, is_round: bool) -> tuple[float, float, float, float]:
        """Return the signal, rise and SER of a blob's brighter half, and the top signal nearby.

        Both signals are those before contrast.
        """
        grid = self.grid.crop(blob.window)
        box = grid.widen(Mask(blob.region, grid).window, 2)
        region = blob.region[box]
        pre, rise, late_rise = (
            x[blob.window][box] for x in (self.pre, self.rise, self.uptake.late_rise)
        )
        # A median drops the vessels that cross a patch of gland, but would flatten a small mass.
        smooth = rise[region] if is_round else _medians_round(rise, region)
        bright = smooth >= median(smooth)
        return (
            float(pre[region][bright].mean()),
            float(smooth[bright].mean()),
            signal_ratio(*(float(median(x[region][bright])) for x in (rise, late_rise))),
            float(largest_near(pre, 2)[region][bright].mean()),
        )

    def _outlying(self, peak: NDArray[np.intp]) -> float:
        """Return 0 well inside the breast, and up to 1 in the armpit or on the bare chest.

        What enhances there is more often a lymph node than a tumor.
        """
        k, row, column = peak.tolist()
        back_mm = row * self.grid.spacing_mm[1] - self.breasts.front_mm[k, column]
        flat = 1 - self.breasts.relative_thickness[k, column] / 0.35
        return float(np.clip(max((back_mm - 10) / 15, 2.5 * flat), 0, 1))


def _medians_round(image: Image, region: Region) -> Image:
    """Return the median of the 27 voxels round each one of a region."""
    blocks = sliding_window_view(np.pad(image, 1, mode="edge"), (3, 3, 3))[region]
    return np.sort(blocks.reshape(-1, 27))[:, 13]


def _among_peers(candidate: Candidate, found: list[Candidate]) -> Candidate:
    """Lower a doubtful candidate's evidence if three or more others enhance about as much.

    Many similar patches suggest background enhancement rather than a tumor.
    """
    peers = sum(other.enhancement > 0.85 * candidate.enhancement for other in found) - 1
    if candidate.doubtful and peers >= 3:
        return replace(candidate, evidence=candidate.evidence - 0.2)
    return candidate


def _solidity_of_ball(volume_mm3: float) -> float:
    radius_mm = (volume_mm3 * 3 / (4 * np.pi)) ** (1 / 3)
    return float(special.chdtr(3, (radius_mm / _SOLID_MM) ** 2))
