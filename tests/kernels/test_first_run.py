"""What a new process does: it compiles once, says so, and needs no writable install."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import lobule

SCRIPT = """
from lobule.features.texture.discretize import Bins
print(Bins(count=2).levels([0, 9])[0])
"""


def run(script, **environment):
    kept = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    return subprocess.run(
        [sys.executable, "-c", script],
        env=kept | environment,
        capture_output=True,
        text=True,
        check=True,
    )


def test_an_install_that_cannot_be_written_to(tmp_path):
    # A file where each folder should go stops even the superuser from writing.
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(lobule.__file__).parent, tmp_path / "lobule", ignore=ignore)
    blocked = tmp_path / "lobule/kernels/__pycache__"
    blocked.touch()

    def start(home):
        done = run(SCRIPT, PYTHONPATH=str(tmp_path), HOME=str(home), XDG_CACHE_HOME=str(home))
        assert done.stdout == "[1 2]\n"
        return done.stderr

    assert start(tmp_path / "home").count("on first use only") == 1
    assert start(tmp_path / "home") == ""
    assert [path.name.split("-")[0] for path in tmp_path.rglob("*.nbi")] == ["values.bin_values"]
    assert "set NUMBA_CACHE_DIR" in start(blocked)


def test_kept_code_runs_without_the_compiler():
    measure = "import lobule, numpy as np, sys; image = np.arange(60.0).reshape(3, 4, 5); "
    measure += "print(lobule.radiomics(image, image < 40, spacing_mm=(2, 1, 1)))"
    first = run(measure).stdout
    second = run(f"{measure}; print(*sys.modules)").stdout
    assert second.startswith(first)
    assert not {"scipy.linalg", "numba.np.arraymath"} & set(second.split())


def test_asking_for_radiomics_imports_no_large_library():
    loaded = run("import lobule, sys; lobule.radiomics; print(*sys.modules)").stdout.split()
    assert not {"SimpleITK", "numba", "pandas", "pydantic", "scipy", "sklearn"} & set(loaded)
