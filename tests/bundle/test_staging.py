from itertools import permutations
from pathlib import Path

import pytest

from nativepkg.bundle.output import staging

PARTS = [Path(f"a.part{number}of3.zip") for number in (1, 2, 3)]


@pytest.mark.parametrize("found", list(permutations(PARTS)))
def test_parts_never_mix_in_whatever_order_the_folder_lists_them(found, monkeypatch):
    def move(draft, target):
        draft.replace(target)
        assert len({part.read_bytes() for part in PARTS if part.exists()}) == 1

    monkeypatch.setattr(staging, "move", move)
    release = staging.StagedFiles(Path(), "a")
    for part in found:
        part.write_bytes(b"old")
        release.outdate(part)
    for part in PARTS:
        release.write(part, b"new")

    release.commit()

    assert [part.read_bytes() for part in PARTS] == [b"new"] * 3
