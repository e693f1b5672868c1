import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("lobule", deadline=None, derandomize=True, max_examples=40, database=None)
settings.load_profile("lobule")


@pytest.fixture(scope="session")
def reference():
    """The folder of real exams and reference values."""
    folder = os.environ.get("LOBULE_REFERENCE_DATA")
    if not folder:
        pytest.skip("LOBULE_REFERENCE_DATA is not set")
    return Path(folder)


@pytest.fixture
def run(capsys):
    """Run the command in this process; return its exit status, output and error text."""
    from lobule.cli import main

    def command(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return command
