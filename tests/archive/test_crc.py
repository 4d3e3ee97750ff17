import random
import zlib

import pytest

from nativepkg.archive import crc
from nativepkg.archive.entry import DiskEntry


@pytest.mark.parametrize("size", [0, 99, 100, 101, 300, 1234])
def test_the_parts_of_a_file_give_the_checksum_of_the_whole(size, tmp_path, monkeypatch):
    monkeypatch.setattr(crc, "PART", 100)
    data = random.Random(size).randbytes(size)
    (tmp_path / "file").write_bytes(data)

    assert crc.crc32_of(DiskEntry(tmp_path / "file", size)) == zlib.crc32(data)
