"""Images seen through a warp or on another grid, against plain formulas and SimpleITK."""

from itertools import product

import numpy as np
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lobule.core import Grid, Volume
from lobule.core.itk import to_sitk
from lobule.imaging.prepare.warp import Warp, resampled, undo
from lobule.kernels import warping

quick = settings(max_examples=30, derandomize=True, deadline=None)
seeds = st.integers(0, 2**31)
shapes = st.tuples(st.integers(1, 9), st.integers(1, 9), st.integers(1, 50))


def keys(distance, a=-0.75):
    x = np.abs(distance)
    return np.where(x < 1, (a + 2) * x**3 - (a + 3) * x**2 + 1, a * (x**3 - 5 * x**2 + 8 * x - 4))


def cubic(image, places):
    """Sum the 64 voxels round each of (n, 3) places. The edges continue."""
    last = np.subtract(image.shape, 1)
    places, total = places.clip(0, last), 0
    for step in product(range(-1, 3), repeat=3):
        at = np.floor(places).astype(int) + step
        total += keys(places - at).prod(axis=1) * image[tuple(at.clip(0, last).T)]
    return total


@quick
@given(seeds, shapes, st.sampled_from([0.2, 2, 20]))
def test_undoing_a_warp_is_cubic_convolution(seed, shape, size_mm):
    random, grid = np.random.default_rng(seed), Grid.from_spacing(shape, (2, 1, 0.8))
    image = random.normal(size=shape).astype(np.float32)
    field = random.normal(0, size_mm, (3, 3, 3, 6)).astype(np.float32)
    field[..., 3:] *= seed % 2  # a part that stays still
    warp, found = Warp(Grid.from_spacing((3, 3, 6), (6, 4, 5)), field), image.copy()
    undo(found, grid, warp)
    expected = cubic(image, grid.to_index(warp(grid.centers_mm()))).clip(image.min(), image.max())
    assert_allclose(found.ravel(), expected, atol=1e-3)


@quick
@given(seeds, shapes)
def test_a_shift_by_whole_voxels_moves_integers_exactly(seed, shape):
    grid = Grid.from_spacing(shape, (2, 1, 0.5))
    image = np.random.default_rng(seed).integers(0, 4000, shape, np.uint16)
    undo(found := image.copy(), grid, Warp.shift(grid.affine[:3, :3] @ (1, -2, 3)))
    assert_array_equal(found[:-1, 2:, :-3], image[1:, :-2, 3:])


@quick
@given(seeds, shapes)
def test_resampling_on_an_oblique_grid(seed, shape):
    random = np.random.default_rng(seed)
    volume = Volume(random.random(shape, np.float32) + 1, Grid.from_spacing(shape, (2, 1, 0.8)))
    axes = 0.7 * Rotation.from_rotvec(random.normal(0, 0.3, 3)).as_matrix()
    like = Volume(np.zeros((8, 8, 8)), Grid.from_axes((8, 8, 8), random.normal(size=3), axes))
    expected = sitk.GetArrayFromImage(sitk.Resample(to_sitk(volume), to_sitk(like)))
    assert_allclose(resampled(volume, like.grid), expected, atol=1e-4)


@quick
@given(seeds, shapes, st.integers(1, 300))
def test_sampling_within_and_beyond_an_image_is_scipys(seed, shape, n):
    random = np.random.default_rng(seed)
    image, frames = random.random(shape), random.normal(0, 4, (5, 3, 4)).astype(np.float32)
    offsets = random.normal(size=(3, n))
    places = frames[..., :1] + frames[..., 1:] @ offsets
    expected = [ndimage.map_coordinates(image, at, order=1, mode="nearest") for at in places]
    assert_allclose(warping.sample_cells(image, frames, offsets), expected, atol=1e-5)
    assert_allclose(warping.sample(image, places[0]), expected[0], atol=1e-5)
    assert_allclose(warping.sample_in_doubles(image, places[0]), expected[0], atol=1e-14)
