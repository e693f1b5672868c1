"""What lobule's own processes leave unloaded still works when it is needed after all."""

import subprocess
import sys

SCRIPT = """
import sys
from lobule.startup import postpone_imports

postpone_imports()
import numpy as np
from scipy import linalg, ndimage, special

assert ndimage.label(np.array([1, 0, 1]))[1] == 2
assert not {"numpy.f2py", "numpy.testing", "scipy.linalg"} & set(sys.modules)

nodes, _ = special.roots_legendre(2)  # by SciPy's own use of its linear algebra
np.testing.assert_allclose(nodes, [-(3**-0.5), 3**-0.5])
assert linalg.det([[2, 0], [0, 3]]) == 6
assert np.testing is sys.modules["numpy.testing"]
"""


def test_a_postponed_module_loads_on_first_use():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
