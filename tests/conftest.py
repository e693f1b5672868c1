import os
import shutil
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


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    """A browser page that fails its test on any error, dialog or request to the network."""
    faults = []
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("request", lambda to: to.url.startswith("http") and faults.append(to.url))
        yield page
    assert not faults
