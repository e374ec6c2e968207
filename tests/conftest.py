import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from boldsmith.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real cohorts. Tests that ask for it skip where it is absent."""
    folder = Path(os.environ.get("BOLDSMITH_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set BOLDSMITH_DATA to a folder of real cohorts")
    return folder


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run a command in this process, check its exit status, and return what it printed."""

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["boldsmith", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = "".join(capsys.readouterr())
        assert stop.value.code == status, printed
        return printed

    return run
