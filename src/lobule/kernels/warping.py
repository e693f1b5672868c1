"""Reading an image between its voxels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.kernels import inner, kernel
from lobule.kernels.lanes import WIDTH, clip, first, floor, load, run_length, store

Array = NDArray[np.float32]

_FAST = {"contract", "reassoc", "nsz"}
_SHARPNESS = np.float32(-0.75)  # Keys' parameter; his -0.5 would smooth the noise more


@inner(fastmath=_FAST)
def _between(place: Any, size: int) -> tuple[Any, Any, Any]:
    """Return the voxels on either side of a place, and its share of the way between them."""
    place = min(max(place, np.float32(0)), np.float32(size - 1))
    low = np.int32(place)
    return np.uint32(low), np.uint32(low + (low + 1 < size)), place - np.float32(low)


@kernel(fastmath=_FAST)
def sample(image: Array, points: Array) -> Array:
    """Interpolate linearly at (group, 3, point) indices. The edges continue."""
    values = np.empty((points.shape[0], points.shape[2]), np.float32)
    for i in range(points.shape[0]):
        for j in range(points.shape[2]):
            z0, z1, w = _between(points[i, 0, j], image.shape[0])
            y0, y1, v = _between(points[i, 1, j], image.shape[1])
            x0, x1, u = _between(points[i, 2, j], image.shape[2])
            a = image[z0, y0, x0] + u * (image[z0, y0, x1] - image[z0, y0, x0])
            b = image[z0, y1, x0] + u * (image[z0, y1, x1] - image[z0, y1, x0])
            c = image[z1, y0, x0] + u * (image[z1, y0, x1] - image[z1, y0, x0])
            d = image[z1, y1, x0] + u * (image[z1, y1, x1] - image[z1, y1, x0])
            a, c = a + v * (b - a), c + v * (d - c)
            values[i, j] = a + w * (c - a)
    return values


@inner(fastmath={"contract"}, forceinline=True, _nrt=False)
def _weights(t: Any) -> tuple[Any, Any, Any, Any]:
    """Return the cubic weights of four voxels, at a share `t` of the way between the middle two."""
    rest, smooth = 1 - t, t * t * (3 - t - t)
    before, after = _SHARPNESS * t * rest * rest, _SHARPNESS * t * t * rest
    return before, 1 - smooth - after, smooth - before, after


@kernel(fastmath={"contract"}, _nrt=False)
def displace(
    ring: Array, z: int, depth: int, offsets: Array, rows: Array, columns: Array, out: Array
) -> None:
    """Resample slice `z` of `depth` into `out` by cubic convolution, each pixel from its offset.

    `ring[k % len(ring)]` is slice k, with two more pixels at every edge, for each k that the
    offsets reach. The first and last slices stand for those beyond them. `offsets` is (axis, row,
    column), and is interpolated at `rows`. `columns` counts from 0. Every row of every array ends
    in `WIDTH` spare values.

    Neighbors mostly move by the same whole number of voxels, and so read voxels that are neighbors
    too. Each run of such pixels is worked out at once.
    """
    count, height, stride = ring.shape
    wide, axis, here = out.shape[1], offsets.shape[1] * out.shape[1], z % count
    for y in range(len(rows)):
        top = int(rows[y])
        v = rows[y] - np.float32(top)
        below, x = wide if v else 0, 0
        while x < wide - WIDTH:
            at = top * wide + x
            dz, dy, dx = load(offsets, at), load(offsets, at + axis), load(offsets, at + 2 * axis)
            dz = dz + v * (load(offsets, at + below) - dz)
            dy = dy + v * (load(offsets, at + below + axis) - dy)
            dx = dx + v * (load(offsets, at + below + 2 * axis) - dx)
            moved = dz * dz + dy * dy + dx * dx
            if first(moved) == 0 and run_length(moved) == WIDTH:
                store(out, y * wide + x, load(ring, (here * height + y + 2) * stride + x + 2))
                x += WIDTH
                continue
            own = load(columns, x)
            dz, dy = clip(z + 2 + dz, 2, depth + 1), clip(y + 2 + dy, 2, height - 3)
            dx = clip(own + 2 + dx, 2, wide - WIDTH + 1)
            k, j, i = floor(dz), floor(dy), floor(dx)
            across, down, (a, b, c, d) = _weights(dz - k), _weights(dy - j), _weights(dx - i)
            plane, total = here + int(first(k)) - 3 - z, 0 * own
            for m in range(4):
                plane += count if plane < 0 else -count if plane >= count else 0
                at, part = (plane * height + int(first(j)) - 1) * stride + int(first(i)), 0 * own
                for n in range(4):
                    line = a * load(ring, at - 1) + b * load(ring, at)
                    line = line + (c * load(ring, at + 1) + d * load(ring, at + 2))
                    at, part = at + stride, part + down[n] * line
                plane, total = plane + 1, total + across[m] * part
            store(out, y * wide + x, total)
            x += min(run_length(k), run_length(j), run_length(i - own))
