"""How the breasts take up contrast, on the coarse overview in which lesions are searched for."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from lobule.imaging.coarse import Image, Region, blur, local_mean
from lobule.imaging.prepare.motion import Matcher
from lobule.imaging.ranks import median
from lobule.imaging.segment.breast import Breasts
from lobule.imaging.segment.fgt import Gland

_LEAST_GLAND_MM3 = 1000


class Background(NamedTuple):
    """How the healthy gland behaves, for comparison with a lesion.

    The defaults describe a breast that is all fat.

    Attributes
    ----------
    signal
        Its median signal before contrast, with the coil's gain divided out.
    usual, high
        The 75th and 95th percentiles of its early rise, divided by its signal before contrast.
    ser
        Its signal enhancement ratio.
    """

    signal: float = 0.0
    usual: float = 0.3
    high: float = 0.3
    ser: float = 0.6


class Uptake:
    """The early and late rise in signal, after shifting each breast to undo its motion.

    Attributes
    ----------
    calm_pre, calm_rise
        Smoothed copies of `pre` and `rise`.
    gain
        The coil's gain, as the gland shows it. Its mean over the gland is about 1.
    """

    def __init__(self, gland: Gland) -> None:
        view = gland.breasts.view
        self.breasts, self.grid, self.gland = gland.breasts, view.grid, gland.region
        self.pre = _aligned_pre(self.breasts)
        self.rise, self.late_rise = view.early - self.pre, view.late - self.pre
        self.calm_pre, self.calm_rise = (blur(x, self.grid, 1.5) for x in (self.pre, self.rise))
        self.gain: Image = np.ones_like(self.pre)
        if (measured := self.gland & (self.pre > 0)).any():
            self.gain = local_mean(self.pre, measured, self.grid, 25) / self.pre[measured].mean()

    def background(self, gland: Region) -> Background:
        """Describe `gland`: the part of the gland that is not taken for a lesion."""
        inside = np.flatnonzero(gland & (self.calm_pre > 0))
        if inside.size * self.grid.voxel_mm3 < _LEAST_GLAND_MM3:
            return Background()
        pre, rise = self.calm_pre.take(inside), self.calm_rise.take(inside)
        usual, high = np.percentile(rise / pre, (75, 95)).tolist()
        ser = signal_ratio(*(float(x.take(inside).mean()) for x in (self.rise, self.late_rise)))
        signal = float(median(pre / self.gain.take(inside)))
        return Background(signal, max(usual, 0.1), max(high, 0.15), min(ser, 1))


def signal_ratio(early_rise: float, late_rise: float) -> float:
    """Return the SER, kept from 0 to 3."""
    return max(early_rise, 0) / max(late_rise, early_rise / 3, 1e-20)


def _aligned_pre(breasts: Breasts) -> Image:
    """Shift each breast onto its place in the early phase, so that motion is not seen as uptake."""
    view, aligned = breasts.view, breasts.view.pre.copy()
    slices, _, columns = view.grid.shape
    rows = slice(0, int(np.flatnonzero(breasts.region.any(axis=(0, 2)))[-1]) + 1)
    cut = columns if breasts.midline is None else round(breasts.midline)
    for side in (slice(0, cut), slice(cut, columns)):
        window = (slice(0, slices), rows, side)
        if breasts.region[window].any():
            matcher = Matcher(view.early[window], view.grid.crop(window), breasts.region[window])
            shift = matcher.shift_to_undo(view.pre[window])
            if shift is not None:
                aligned[window] = ndimage.shift(view.pre[window], -shift, order=1, mode="nearest")
    return aligned
