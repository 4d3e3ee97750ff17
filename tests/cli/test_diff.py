import shutil
from pathlib import Path

import pytest

from lab import upstream
from lab.cli import nativepkg
from lab.damage import mutants
from lab.pe import dll, exe, fatbin

MUTABLE = "?mutable_grad@Tensor@at@@QEAAAEAV12@XZ"
CONSTANT = "?mutable_grad@Tensor@at@@QEBAAEAV12@XZ"


def diff(*args):
    result = nativepkg("diff", *args)
    assert (result.status, result.stderr) == (0, "")
    return result


def change(a, b):
    (found,) = diff(a, b, "--json").json["changed"]
    return found


def test_two_libraries():
    a = dll(
        "a/c10.dll",
        exports=[MUTABLE, "kept", "old"],
        imports={"VCRUNTIME140.dll": ["memcpy"], "dep.dll": ["f", "g"], "late.dll": ["f"]},
        version=(1, 7, 1, 0),
        linker=(14, 29),
        sections={".nv_fatb": fatbin(sass=[70, 75], ptx=[75])},
    )
    b = dll(
        "b/c10.dll",
        exports=[CONSTANT, "kept", "new"],
        imports={"DEP.dll": ["f", "h"]},
        delay={"late.dll": ["f"]},
        version=(2, 4, 0, 0),
        linker=(14, 42),
        sections={".nv_fatb": fatbin(sass=[75, "90a"])},
    )
    assert diff(a, b).stdout.splitlines()[1:-2] == [
        "  version: 1.7.1.0 -> 2.4.0.0",
        "  toolset: 14.29 -> 14.42",
        "  C runtime: release -> static",
        "  cubins: 70 75 -> 75 90a",
        "  PTX: 75 -> none",
        "  imports:",
        "    ~ dep.dll (1 symbol dropped, 1 symbol added)",
        "      - g",
        "      + h",
        "    + kernel32.dll (3 symbols)",
        "    ~ late.dll (imported -> delay-loaded)",
        "    - vcruntime140.dll (1 symbol)",
        "  exports: 3 -> 3",
        "    1 removed:",
        "      - old",
        "    1 changed:",
        "      - at::Tensor & at::Tensor::mutable_grad()",
        "      + at::Tensor & at::Tensor::mutable_grad() const",
        "    1 added:",
        "      + new",
    ]
    found = change(a, b)
    assert found["facts"]["crt"] == {"a": "release", "b": "static"}
    assert [(c["a"]["raw"], c["b"]["raw"]) for c in found["exports"]["changed"]] == [
        (MUTABLE, CONSTANT)
    ]


def test_a_folder_against_a_zip_with_another_top_folder():
    for top in ("old/app-1", "new/app-2"):
        exe(f"{top}/app.exe")
    dll("old/app-1/Same.dll", own_name="same.dll")
    dll("new/app-2/same.dll")
    Path("old/app-1/gone.txt").write_text("123")
    Path("new/app-2/come.txt").write_text("12345")
    Path("old/app-1/model.pt").write_text("a")
    Path("new/app-2/model.pt").write_text("b")
    archive = shutil.make_archive("new", "zip", "new")
    for a, b in (("old/app-1", archive), ("old", archive), ("old", "new")):
        answer = diff(a, b, "--json").json
        assert (answer["schema"], answer["same"], answer["unchanged"]) == (1, False, 2)
        assert answer["size"]["b"] - answer["size"]["a"] == 2
        assert diff(a, b).stdout.splitlines()[:3] == [
            "- gone.txt (3 B)",
            "+ come.txt (5 B)",
            "~ model.pt (1 B, the same size)",
        ]


def test_no_difference():
    path = dll("a/one.dll", exports=["f"])
    assert diff(path, shutil.copy(path, "two.dll")).stdout == "no difference in 1 file\n"
    assert diff("a", "a", "--json").json["same"]


def test_a_rebuild_with_the_same_interface_says_so():
    assert "other bytes" in diff(dll("a/x.dll", timestamp=1), dll("b/x.dll", timestamp=2)).stdout


def test_many_exports_are_summed_up():
    a = dll("a/x.dll", exports=["f"])
    b = dll("b/x.dll", exports=["f", *(f"?g{n}@{'ab'[n < 10]}@@YAXXZ" for n in range(50))])
    text = diff(a, b).stdout
    assert "50 added: 40 in a, 10 in b\n" in text
    assert (text.count("+ void"), "42 more (--all)" in text) == (8, True)
    assert diff(a, b, "--all").stdout.count("+ void") == 50


def test_ordinals_and_forwarders():
    a = dll("a/x.dll", exports=["#7", "f"], ordinals={"f": 1})
    b = dll("b/x.dll", exports=["#8"], forwards={"f": "other.g"}, ordinals={"f": 1})
    text = diff(a, b).stdout
    assert all(line in text for line in ("- #7\n", "+ #8\n", "+ f (forwarded to other.g)\n"))


def test_a_damaged_file_in_a_bundle_is_a_change():
    dll("a/x.dll")
    dll("b/x.dll").write_text("version https://git-lfs.github.com/spec/v1")
    assert change("a", "b")["facts"] == {
        "damage": {"a": None, "b": "is a Git LFS pointer, not the binary"}
    }


def test_odd_symbols_stay_text():
    a, b = dll("a/x.dll", exports=["f"]), dll("b/x.dll", exports=["f", "gXXXXXX"])
    b.write_bytes(b.read_bytes().replace(b"gXXXXXX", b"g\x1b[2J\n\xff"))
    assert "      + g\\x1b[2J\\n\\udcff\n" in diff(a, b).stdout


def test_damage_never_ends_in_a_traceback():
    path = dll("a/x.dll", exports=[MUTABLE, "#7"], forwards={"f": "y.g"}, imports={"y.dll": ["g"]})
    other = dll("b/x.dll")
    for data in mutants(path.read_bytes(), 100):
        other.write_bytes(data)
        diff("a", "b")


@pytest.mark.parametrize(
    ("b", "message"),
    [("a", "is one file and"), ("text.dll", "not a Windows binary"), ("gone", "does not exist")],
)
def test_what_cannot_be_compared(b, message):
    Path("text.dll").write_text("text")
    result = nativepkg("diff", dll("a/x.dll"), b)
    assert result.status == 2
    assert message in result.stderr


@pytest.mark.slow
def test_two_releases_of_libtorch():
    a, b = (
        upstream.unpacked(f"torch=={v}") / "torch/lib/torch_cpu.dll" for v in ("2.4.0", "2.9.1")
    )
    found = change(a, b)
    exports = found["exports"]
    assert exports["count"] == {"a": 57_772, "b": 60_252}
    assert len(exports["added"]) - len(exports["removed"]) == 60_252 - 57_772
    assert "libomp140.x86_64.dll" in [one["library"] for one in found["imports"] if not one["b"]]
    assert len(diff(a, b).stdout.splitlines()) < 120
