import pytest
from hypothesis import HealthCheck, settings

# Seeded, and without deadlines, since a first example may compile.
settings.register_profile("npusim", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("npusim")


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path
