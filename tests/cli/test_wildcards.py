"""Windows' shells pass wildcards on, so every argument that takes a path expands them."""

from pathlib import Path

import pytest

from lab import pe
from lab.cli import nativepkg
from lab.project import bundled


@pytest.fixture(autouse=True)
def _program(_isolated):
    pe.exe("build [1]/app.exe", imports={"dep.dll": ["f"]})
    pe.dll("build [1]/dep.dll", exports=["f"])


@pytest.mark.parametrize(
    "words",
    [["check", "APP"], ["tree", "APP"], ["why", "APP", "dep.dll"], ["diff", "APP", "APP"]],
    ids=lambda words: words[0],
)
def test_a_pattern_does_what_its_match_does(words):
    def run(path):
        return nativepkg(*(word.replace("APP", path) for word in words))

    assert run("build [1]/*.exe") == run("b*/ap?.exe") == run("build [1]/app.exe")
    assert run("build [1]/app.exe").status == 0


def test_a_list_takes_every_match():
    pe.exe("two.exe", imports={"a.dll": ["f"], "b.dll": ["f"]})
    for name in "ab":
        pe.dll(f"libs/{name}/{name}.dll", exports=["f"])

    assert set(bundled("t*.exe", "--search", "libs/*")) == {"two.exe", "a.dll", "b.dll"}
    assert nativepkg("check", "dist/*.zip").status == 0


def test_several_matches_for_one_path_are_refused():
    result = nativepkg("tree", "build [1]/*")

    assert result.status == 2
    assert f"matches `{Path('build [1]/app.exe')}` and `" in result.stderr


def test_no_match_is_a_missing_file():
    result = nativepkg("check", "*.zip")

    assert (result.status, "`*.zip` does not exist" in result.stderr) == (2, True)


def test_other_arguments_keep_their_stars():
    Path("build [1]/dep.dll").rename("dep.dll")

    assert nativepkg("check", "build [1]", "--allow", "missing-library:*").status == 0


@pytest.mark.only_on_windows("a quote is a legal name elsewhere")
def test_the_quote_that_a_final_backslash_leaves_is_dropped():
    assert nativepkg("check", 'build [1]"').status == 0
