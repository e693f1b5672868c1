"""Undoing motion in a whole exam, through SimpleITK.

The first phase after contrast stays where it is, so masks drawn on it still hold. Phases are
matched by their edges alone: matching signal would shrink whatever enhances.
"""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from lobule.core import Dce, Grid, Mask, Volume
from lobule.core.itk import to_sitk
from lobule.errors import Undefined
from lobule.imaging.coarse import Coarse, Image, finite
from lobule.imaging.prepare.motion import structure

_VOXEL_MM = 2.0
_SCALES_MM = (3.0, 1.2)
_SAMPLES = 20_000
_STIFFNESS_MM = 7.0  # the field is smoothed by this at each step, and so cannot squeeze a lesion


def correct_motion(
    dce: Dce, method: Literal["rigid", "deformable"], region: Mask | None = None
) -> Dce:
    """Resample each phase onto the first after contrast, going by `region`: the breasts.

    "deformable" follows the rigid step with smooth demons, so each breast can move on its own.
    """
    import SimpleITK as sitk

    grid = dce.grid.upright("axial")
    if region is not None:
        region = region.on(grid)
        grid = grid.crop(grid.widen(region.window, 4))
    coarse = Coarse(grid, _VOXEL_MM)
    if min(coarse.grid.shape) < 4:
        raise Undefined("the images are too thin to be registered")
    inside = np.ones(coarse.grid.shape) if region is None else coarse.shrink(region.on(grid).array)
    mask = Mask(inside, coarse.grid)
    fixed = _edges(coarse.shrink(dce.phase(1).on(grid).array), coarse.grid)
    phases = np.array(dce.array)
    for phase in (0, *range(2, len(phases))):
        moving = _edges(coarse.shrink(dce.phase(phase).on(grid).array), coarse.grid)
        transform = _rigid(fixed, moving, mask)
        if method == "deformable":
            transform = sitk.CompositeTransform([transform, _demons(fixed, moving, transform)])
        image = to_sitk(Volume(finite(phases[phase]), dce.grid))
        image = sitk.Resample(
            image, transform, sitk.sitkLinear, useNearestNeighborExtrapolator=True
        )
        moved = sitk.GetArrayViewFromImage(image)
        phases[phase] = moved if phases.dtype.kind == "f" else np.rint(moved)
    return replace(dce, array=phases)


def _edges(image: Image, grid: Grid) -> list[Any]:
    return [to_sitk(Volume(structure(image, grid, scale), grid)) for scale in _SCALES_MM]


def _rigid(fixed: list[Any], moving: list[Any], mask: Mask) -> Any:
    import SimpleITK as sitk

    transform = sitk.Euler3DTransform()
    transform.SetCenter(mask.grid.to_patient(np.argwhere(mask.array).mean(axis=0)).tolist())
    for scale_mm, fixed_edges, moving_edges in zip(_SCALES_MM, fixed, moving, strict=True):
        method = sitk.ImageRegistrationMethod()
        method.SetMetricAsMeanSquares()
        method.SetMetricFixedMask(to_sitk(mask))
        method.SetMetricSamplingStrategy(method.RANDOM)
        method.SetMetricSamplingPercentage(min(_SAMPLES / mask.count, 1), seed=1)
        method.MetricUseFixedImageGradientFilterOff()
        method.MetricUseMovingImageGradientFilterOff()
        method.SetInterpolator(sitk.sitkLinear)
        method.SetOptimizerAsRegularStepGradientDescent(
            scale_mm / 3, minStep=0.02, numberOfIterations=60, gradientMagnitudeTolerance=1e-9
        )
        method.SetOptimizerScales([50.0**2] * 3 + [1] * 3)  # a turn moves tissue 50 mm per radian
        method.SetInitialTransform(transform, inPlace=True)
        method.Execute(fixed_edges, moving_edges)
    return transform


def _demons(fixed: list[Any], moving: list[Any], rigid: Any) -> Any:
    import SimpleITK as sitk

    field: Any = None
    for shrink, steps, fixed_edges, moving_edges in zip(
        (2, 1), (30, 8), fixed, moving, strict=True
    ):
        target = sitk.BinShrink(fixed_edges, [shrink] * 3)
        source = sitk.Resample(moving_edges, target, rigid, useNearestNeighborExtrapolator=True)
        demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
        demons.SetNumberOfIterations(steps)
        demons.SetStandardDeviations([_STIFFNESS_MM / mm for mm in target.GetSpacing()])
        start = (
            [sitk.Resample(field, target, useNearestNeighborExtrapolator=True)]
            if field is not None
            else []
        )
        field = demons.Execute(target, source, *start)
    return sitk.DisplacementFieldTransform(field)
