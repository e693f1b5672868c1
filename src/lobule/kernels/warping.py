"""Reading an image between its voxels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.kernels import inner, kernel
from lobule.kernels.lanes import WIDTH, clip, first, floor, load, run_length, store, turned

Array = NDArray[np.float32]

_BATCH = 8 * WIDTH
_SHARPNESS = np.float32(-0.75)  # Keys' parameter; his -0.5 would smooth the noise more


def sample(image: NDArray[Any], indices: NDArray[Any]) -> Array:
    """Interpolate a finite image linearly at (3, point) indices. The edges continue."""
    return sample_cells(image, np.eye(4, dtype=np.float32)[None, 1:], indices)[0]


def sample_cells(image: NDArray[Any], frames: Array, offsets: NDArray[Any]) -> Array:
    """The same as (cell, point), at the products of each cell's (3, 4) frame with (1, *offset)."""
    voxels = np.ascontiguousarray(image, np.float32).view()
    voxels.flags.writeable = False
    n = offsets.shape[1]
    padded = np.zeros((3, n + -n % WIDTH), np.float32)
    padded[:, :n] = offsets
    values = np.empty(len(frames) * n + WIDTH, np.float32)[:-WIDTH].reshape(len(frames), n)
    _sample(voxels, np.ascontiguousarray(frames), padded, values)
    return values


@inner(fastmath={"contract"}, forceinline=True)
def _place(row: Array, offsets: Array, at: int, size: int, shares: Array, i: int) -> Any:
    """Return the voxel before each point along one axis, and store its share of the way on."""
    places = row[0] + row[1] * load(offsets[0], at)
    places = places + row[2] * load(offsets[1], at) + row[3] * load(offsets[2], at)
    places = clip(places, 0, size - 1)
    store(shares, i, places - floor(places))
    return floor(places)


@inner(fastmath={"contract"}, forceinline=True)
def _mix(corners: Array, i: int, corner: int, share: Any) -> Any:
    before = load(corners[corner], i)
    return before + share * (load(corners[corner + 1], i) - before)


@kernel(fastmath={"contract"})
def _sample(image: Array, frames: Array, offsets: Array, out: Array) -> None:
    """Only fetching the voxels goes point by point. Those past an edge get a share of 0."""
    depth, height, width = image.shape
    flat, last = image.ravel(), np.uint64(image.size - 1)
    zero, row, plane = np.uint64(0), np.uint64(width), np.uint64(height * width)
    places, shares = np.empty(_BATCH, np.int32), np.empty((3, _BATCH), np.float32)
    corners = np.zeros((8, _BATCH), np.float32)
    for cell in range(len(frames)):
        frame = frames[cell]
        for start in range(0, out.shape[1], _BATCH):
            n = min(out.shape[1] - start, _BATCH)
            for i in range(0, n, WIDTH):
                z = _place(frame[0], offsets, start + i, depth, shares[0], i)
                y = _place(frame[1], offsets, start + i, height, shares[1], i)
                x = _place(frame[2], offsets, start + i, width, shares[2], i)
                store(places, i, (z * np.float64(height) + y) * width + x)
            for i in range(n):
                at = np.uint64(places[i])
                across = plane if at + plane <= last else zero
                down = row if at + across + row <= last else zero
                along = np.uint64(at + across + down < last)
                for k, place in enumerate((at, at + down, at + across, at + across + down)):
                    corners[2 * k, i], corners[2 * k + 1, i] = flat[place], flat[place + along]
            for i in range(0, n, WIDTH):
                w, v, u = load(shares[0], i), load(shares[1], i), load(shares[2], i)
                a, b = _mix(corners, i, 0, u), _mix(corners, i, 2, u)
                c, d = _mix(corners, i, 4, u), load(corners[6], i)
                a, c = a + v * (b - a), c + v * (d - c + u * (load(corners[7], i) - d))
                store(out[cell], start + i, a + w * (c - a))


def sample_in_doubles(image: NDArray[Any], indices: NDArray[Any]) -> NDArray[np.float64]:
    """Like `sample`, for a search that must tell small differences apart."""
    values = np.empty(indices.shape[1])
    _in_doubles(*(np.require(each, np.float64, ["C", "W"]) for each in (image, indices)), values)
    return values


@kernel
def _in_doubles(image: NDArray[Any], indices: NDArray[Any], out: NDArray[Any]) -> None:
    for i in range(out.size):
        z0, z1, w = _between(indices[0, i], image.shape[0])
        y0, y1, v = _between(indices[1, i], image.shape[1])
        x0, x1, u = _between(indices[2, i], image.shape[2])
        found = 0.0
        for z, of_slice in ((z0, 1 - w), (z1, w)):
            for y, of_row in ((y0, 1 - v), (y1, v)):
                found += of_slice * of_row * ((1 - u) * image[z, y, x0] + u * image[z, y, x1])
        out[i] = found


@inner(forceinline=True)
def _between(place: float, size: int) -> tuple[Any, Any, float]:
    """Return the voxels on either side of a place, and its share of the way between them."""
    place = min(place if place > 0 else 0.0, size - 1.0)
    low = int(place)
    return np.uint64(low), np.uint64(min(low + 1, size - 1)), place - low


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
            plane, summed = here + int(first(k)) - 3 - z, 0 * own
            for m in range(4):
                plane += count if plane < 0 else -count if plane >= count else 0
                at, part = (plane * height + int(first(j)) - 1) * stride + int(first(i)), 0 * own
                for n in range(4):
                    before = load(ring, at - 1)
                    after = turned(turned(before))
                    line = a * before + b * turned(before) + (c * after + d * turned(after))
                    at, part = at + stride, part + down[n] * line
                plane, summed = plane + 1, summed + across[m] * part
            store(out, y * wide + x, summed)
            x += min(run_length(k), run_length(j), run_length(i - own), WIDTH - 3)
