import pytest

from lab.vendors import vendor_site


@pytest.fixture
def site(monkeypatch, tmp_path):
    with vendor_site(monkeypatch, tmp_path / "site") as server:
        yield server
