"""Habitats: the parts of a tumor that take up contrast alike (Mahrooghy et al. 2015)."""

import numpy as np
from numpy.typing import NDArray

from lobule.errors import Undefined
from lobule.imaging.clustering import fuzzy_c_means


def find_habitats(
    measures: NDArray[np.float64],
    uptake: NDArray[np.float64],
    count: int = 3,
    *,
    uptake_percentile: float = 100,
    random_state: int = 0,
) -> NDArray[np.uint8]:
    """Cluster (voxel, measure) values by fuzzy c-means; return each voxel's habitat, from 1.

    Habitat 1 has the highest `uptake_percentile` of `uptake`. The paper ranks by the maximum, which
    one voxel decides. Voxels of too few kinds leave the last habitats empty.

    >>> values = np.array([0.0, 0.1, 5.0, 5.1, 2.0, 2.1])
    >>> find_habitats(values[:, None], values).tolist()
    [3, 3, 1, 1, 2, 2]
    """
    if len(measures) < count:
        raise Undefined(f"the region has fewer voxels than its {count} habitats")
    clusters = fuzzy_c_means(measures, count, n_starts=10, random_state=random_state).labels
    found = np.unique(clusters)
    tops = [np.percentile(uptake[clusters == each], uptake_percentile) for each in found]
    # Whole-number signals make ties, which the mean breaks; rounding keeps them ties under a gain.
    means = [uptake[clusters == each].mean() for each in found]
    habitat = np.zeros(count, np.uint8)
    habitat[found[np.lexsort((means, np.round(tops, 5)))[::-1]]] = 1 + np.arange(found.size)
    return habitat[clusters]
