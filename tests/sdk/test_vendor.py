"""`nativepkg vendor`, which the CMake module runs after each build."""

from pathlib import Path

import pytest

from lab import pe
from lab.cli import nativepkg


@pytest.fixture(autouse=True)
def sdk():
    pe.dll("sdk/lib/a.dll", exports=["f"], imports={"b.dll": ["f"]})
    for name in ("b", "c"):
        pe.dll(f"sdk/lib/{name}.dll", exports=["f"])


def build(*libraries, name="app.exe", **keywords):
    pe.exe(Path("build", name), imports={library: ["f"] for library in libraries}, **keywords)
    return nativepkg("vendor", Path("build", name), "--search", "sdk", "--json").json


def there():
    return sorted(path.name for path in Path("build").glob("*.dll"))


def test_a_relink_with_the_same_imports_does_nothing():
    assert build("a.dll")["copied"] == there() == ["a.dll", "b.dll"]
    assert build("a.dll", timestamp=5)["unchanged"]


def test_a_changed_or_deleted_library_is_copied_again():
    build("a.dll")
    newer = pe.dll("sdk/lib/b.dll", exports=["f", "g"])
    assert build("a.dll")["copied"] == ["b.dll"]
    assert Path("build/b.dll").read_bytes() == newer.read_bytes()
    Path("build/a.dll").unlink()
    assert build("a.dll")["copied"] == ["a.dll"]


def test_only_its_own_stale_copies_are_removed():
    pe.dll("build/own.dll", exports=["f"])
    build("a.dll", "own.dll", "c.dll")
    build("b.dll", name="other.exe")
    Path("build/c.dll").write_text("the user's now")
    assert build()["removed"] == ["a.dll"]
    assert there() == ["b.dll", "c.dll", "own.dll"]
    assert build(name="other.exe")["removed"] == ["b.dll"]


def test_what_the_builds_own_library_comes_to_need_is_noticed():
    pe.dll("build/own.dll", exports=["f"])
    build("own.dll")
    pe.dll("build/own.dll", exports=["f"], imports={"c.dll": ["f"]})
    assert build("own.dll")["copied"] == ["c.dll"]


def test_an_incomplete_closure_fails_the_build_and_copies_nothing():
    result = build("a.dll", "gone.dll")
    assert (result["ok"], result["findings"][0]["library"], there()) == (False, "gone.dll", [])
    assert nativepkg("vendor", "build/app.exe").status == 1


def test_a_damaged_record_is_no_error():
    build("a.dll")
    Path("build/.nativepkg/app.exe.json").write_text("[1, 2")
    assert build("a.dll")["ok"]
