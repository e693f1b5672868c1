"""Compiled loops: arrays in, arrays out.

Its modules import Numba, which is slow to load. So import one inside the function that calls it, or
import this package and write `kernels.mesh.widest(...)`, which loads the module on first use if
__init__.pyi lists it.

Numba checks no bounds, and compiles again for each dtype, layout and write flag. So each kernel has
one calling wrapper, which validates its arguments and passes one kind of array. A kernel calls only
kernels of its own file, `lanes` and `entropy`, because Numba's cache misses edits elsewhere. Index
a stack of matrices rather than iterate over it, or Numba forgets that each is contiguous.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
