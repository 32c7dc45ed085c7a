from types import SimpleNamespace

import pytest

from tests.reports.scripted import hasty, patient, write_run, write_set


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """Two runs on 20 pauses and 20 turn ends of a user's own."""
    folder = tmp_path_factory.mktemp("saved")
    found = write_set(folder / "calls", 40)
    return SimpleNamespace(
        found=found,
        manifest=folder / "calls" / "set.csv",
        hasty=write_run(folder, found, hasty),
        patient=write_run(folder, found, patient),
    )
