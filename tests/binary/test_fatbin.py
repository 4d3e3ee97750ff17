import io
import random

import pytest

from lab.pe import fatbin
from nativepkg.binary.facts import GpuCode
from nativepkg.binary.fatbin import read_gpu_code


def scan(data, ranges=None):
    return read_gpu_code(io.BytesIO(data), ranges or [(0, len(data))])


def test_architectures_are_sorted_by_number_and_keep_their_suffix():
    data = fatbin(sass=[120, "90a", 90, "100f", 75, 75], ptx=["120f", 52])
    assert scan(data) == GpuCode(("75", "90", "90a", "100f", "120"), ("52", "120f"), (8, 5))


def test_the_newest_ptx_version_counts():
    data = (
        fatbin(ptx=[70], isa=(7, 8)) + fatbin(ptx=[80], isa=(8, 2)) + fatbin(ptx=[75], isa=(6, 9))
    )
    assert scan(data).ptx_isa == (8, 2)


def test_entries_of_other_kinds_are_stepped_over():
    data = bytearray(fatbin(sass=[70, 80]))
    data[16] = 8
    assert scan(bytes(data)) == GpuCode(("80",))


def test_no_gap_hides_a_fat_binary():
    first, second = fatbin(sass=[70]), fatbin(sass=[80, 86])
    for gap in [*range(1400), *range(5200, 5500), 1 << 20]:
        assert scan(first + bytes(gap) + second).sass == ("70", "80", "86"), gap


def test_a_payload_is_not_searched():
    assert scan(fatbin(sass=[70], payload=fatbin(sass=[80]))).sass == ("70",)


@pytest.mark.parametrize("after_magic", [b"", b"\xff" * 8, (64).to_bytes(8, "little") + bytes(64)])
def test_a_chance_magic_hides_nothing(after_magic):
    real = fatbin(sass=[86])
    assert scan(real[:8] + after_magic + real + real[:8]).sass == ("86",)


def test_only_the_given_ranges_count():
    one, two, three = (fatbin(sass=[number]) for number in (70, 80, 90))
    ranges = [(0, len(one)), (len(one), len(two) - 1), (len(one + two), len(three))]
    assert scan(one + two + three, ranges).sass == ("70", "90")


def test_a_truncated_fat_binary_adds_nothing():
    whole, cut = fatbin(sass=[70]), fatbin(sass=[80, 86])
    for length in range(len(cut)):
        assert scan(whole + cut[:length]).sass == ("70",)


@pytest.mark.parametrize("seed", range(20))
def test_random_layouts_are_read_exactly(seed):
    rng = random.Random(seed)
    numbers = rng.sample(range(30, 130), 12)
    data = b"".join(
        rng.randbytes(rng.choice([0, 3, 250, 70_000]))
        + fatbin(sass=numbers[at : at + 2], payload=rng.randbytes(8 * rng.randrange(900)))
        for at in range(0, 12, 2)
    )
    assert scan(data).sass == tuple(map(str, sorted(numbers)))
