import pytest

from lab.project import registry_at


@pytest.fixture
def registry(tmp_path_factory, monkeypatch):
    with registry_at(tmp_path_factory.mktemp("upstream"), monkeypatch) as made:
        yield made
