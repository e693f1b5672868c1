"""The smooth gain of the receiving coil, by N4 (Tustison et al. 2010). It serves masks only."""

import numpy as np

from lobule.core import Mask, Volume
from lobule.core.itk import to_sitk
from lobule.errors import Undefined
from lobule.imaging.coarse import Coarse, finite, voxels

_SAMPLE_MM = 6.0
_FIELD_MM = 8.0
_ITERATIONS = (25, 25, 25)


def bias_field(image: Volume, region: Mask) -> Volume:
    """Return the gain that varies across `region`, with a geometric mean of 1 there.

    A field this smooth is fixed by a voxel every 6 mm, which is far quicker than the usual shrink
    by 4. The voxels are picked and not averaged, so that each still holds one tissue.
    """
    import SimpleITK as sitk

    steps = np.clip(
        voxels(image.grid, _SAMPLE_MM), 1, np.maximum(np.array(image.grid.shape) // 4, 1)
    )
    sparse = tuple(slice(0, n, step) for n, step in zip(image.grid.shape, steps, strict=True))
    grid, signal = image.grid.crop(sparse), finite(image.array[sparse])
    inside = Mask(region.array[sparse] & (signal > 0), grid)
    if inside.count < 50 or min(grid.shape) < 2 or np.ptp(signal[inside.array]) == 0:
        raise Undefined("the region holds too little signal to estimate a bias field")
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    n4.SetMaximumNumberOfIterations(_ITERATIONS)
    n4.Execute(to_sitk(Volume(signal, grid)), to_sitk(inside))

    coarse = Coarse(image.grid, _FIELD_MM)
    like = to_sitk(Volume(np.zeros(coarse.grid.shape, np.float32), coarse.grid))
    logarithm = sitk.GetArrayFromImage(n4.GetLogBiasFieldAsImage(like))
    field = coarse.enlarge(logarithm, tuple(slice(0, n) for n in image.grid.shape))
    return Volume(np.exp(field - field[region.array].mean()), image.grid)
