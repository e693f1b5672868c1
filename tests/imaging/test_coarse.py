"""lobule's own quick filters, against SciPy's."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, signal

from lobule.core import Grid
from lobule.core.volume import bounding_box
from lobule.imaging.coarse import (
    TOUCHING,
    Coarse,
    ball,
    blur,
    box_mean,
    dilated,
    distance_mm,
    largest_near,
    shifted,
)
from lobule.imaging.segment.breast import _tips
from lobule.kernels.flooding import piece_with_most

MM = (2, 1, 0.8)
quick = settings(max_examples=40, derandomize=True, deadline=None)
seeds = st.integers(0, 2**31)
shapes = st.tuples(st.integers(1, 12), st.integers(1, 12), st.integers(1, 40))
reaches = st.tuples(*[st.integers(0, 14)] * 3)


@quick
@given(seeds, shapes, reaches)
def test_the_largest_value_and_the_mean_in_a_block(seed, shape, reach):
    image = np.random.default_rng(seed).normal(size=shape).astype(np.float32)
    size = [2 * n + 1 for n in reach]
    for each in (image, image > 1.5):
        np.testing.assert_array_equal(largest_near(each, reach), ndimage.maximum_filter(each, size))
    expected = ndimage.uniform_filter(image, size, mode="nearest")
    np.testing.assert_allclose(box_mean(image, reach), expected, atol=1e-7)


@quick
@given(seeds, shapes, st.floats(0.1, 6))
def test_gaussian_blur(seed, shape, sigma_mm):
    image = np.random.default_rng(seed).normal(size=shape)
    expected = ndimage.gaussian_filter(image, np.divide(sigma_mm, MM), mode="nearest", truncate=2.5)
    found = blur(image, Grid.from_spacing(shape, MM), sigma_mm)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@quick
@given(seeds, shapes)
def test_a_shift_by_parts_of_a_voxel(seed, shape):
    random = np.random.default_rng(seed)
    image, shift = random.normal(size=shape).astype(np.float32), random.normal(0, 3, 3)
    expected = ndimage.shift(image, -shift, order=1, mode="nearest")
    np.testing.assert_allclose(shifted(image, shift), expected, atol=1e-4)


@quick
@given(seeds, shapes, st.floats(0.5, 12))
def test_distances_up_to_a_limit(seed, shape, limit_mm):
    region, grid = np.random.default_rng(seed).random(shape) > 0.01, Grid.from_spacing(shape, MM)
    np.testing.assert_allclose(distance_mm(region | True, grid, limit_mm), limit_mm, rtol=1e-6)
    region[0, 0, 0] = False
    expected = np.minimum(ndimage.distance_transform_edt(region, MM), limit_mm)
    np.testing.assert_allclose(distance_mm(region, grid, limit_mm), expected, rtol=1e-6)


@quick
@given(seeds, shapes, st.floats(0.02, 0.3))
def test_the_piece_that_holds_most_seeds(seed, shape, share):
    region, seeded = np.random.default_rng(seed).random((2, *shape)) < [[[[share]]], [[[0.1]]]]
    pieces, _ = ndimage.label(region, TOUCHING)
    hits = pieces[region & seeded]
    expected = pieces == (np.bincount(hits).argmax() if hits.size else -1)
    np.testing.assert_array_equal(piece_with_most(region, np.argwhere(seeded)), expected)


@quick
@given(seeds, shapes, reaches)
def test_a_bounding_box_with_a_margin(seed, shape, margin):
    random, region = np.random.default_rng(seed), np.zeros(shape, bool)
    region[tuple(random.integers(0, shape, (2, 3)).T)] = True
    grown = ndimage.maximum_filter(region, [2 * n + 1 for n in margin])
    assert [bounding_box(region, margin)] == ndimage.find_objects(grown.astype(int))


@quick
@given(seeds, shapes, st.floats(0.5, 3))
def test_dilation_by_a_ball(seed, shape, radius_mm):
    region = np.random.default_rng(seed).random(shape) > 0.95
    element = ball(Grid.from_spacing(shape, MM), radius_mm)
    expected = ndimage.convolve(1.0 * region, element, mode="constant") > 0
    np.testing.assert_array_equal(dilated(region, element), expected)


def test_blocks_are_averaged_across_slabs_and_nan_gives_0():
    image = np.random.default_rng(0).normal(size=(15, 200, 302))
    image[14, 0, 0] = image[3, 5, 7] = np.nan
    expected = np.nan_to_num(image[:14, :, :300].reshape(7, 2, 100, 2, 75, 4).mean(axis=(1, 3, 5)))
    coarse = Coarse(Grid.from_spacing(image.shape, (1, 1, 0.5)), 2)
    np.testing.assert_allclose(coarse.shrink(image), expected, atol=1e-6)


@quick
@given(seeds, st.integers(1, 80), st.floats(1, 20))
def test_the_tips_of_a_profile(seed, length, apart):
    random = np.random.default_rng(seed)
    profile = random.normal(size=length).cumsum().repeat(random.integers(1, 4, length))
    expected, found = signal.find_peaks(profile, prominence=0, distance=apart)
    tips, heights = _tips(profile, apart)
    np.testing.assert_array_equal(np.sort(tips), expected)
    np.testing.assert_allclose(heights[tips.argsort()], found["prominences"])


@quick
@given(
    st.integers(0, 999), st.permutations(range(3)), st.lists(st.booleans(), min_size=3, max_size=3)
)
def test_blocks_of_a_turned_crop_join_into_the_same_mask(seed, order, flips):
    rng = np.random.default_rng(seed)
    steps = (np.diag(MM) * np.where(flips, -1, 1))[order]
    grid = Grid.from_axes((7, 8, 9), (0, 0, 0), steps)
    crop = np.s_[1:6, 2:8, 0:7]
    expected = np.zeros(grid.shape, bool)
    expected[crop] = rng.random(expected[crop].shape) < rng.choice([0, 0.02, 0.5])
    fine = grid.crop(crop).upright("axial")
    turned = grid.view(expected, fine)
    windows = [(part, *fine.whole[1:]) for part in (slice(0, 2), slice(2, fine.shape[0]))]

    mask = Coarse(fine, 2).mask(((window, turned[window]) for window in windows), grid)

    np.testing.assert_array_equal(mask.array, expected)
    assert mask.count == expected.sum()
    assert not mask.count or mask.window == bounding_box(expected)
