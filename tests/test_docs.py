"""The docs say what the product does: their links hold, and their examples are run or parsed."""

import ast
import glob
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

from lab import programs, upstream
from lab.cli import nativepkg
from nativepkg.cli.main import COMMANDS, parser_of
from nativepkg.recipe.application import parse_application
from nativepkg.recipe.catalog import is_application
from nativepkg.recipe.library import parse_library
from nativepkg.recipe.table import read_table

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
}
RUN = ("bundling", "checking", "inspecting", "testing", "conda", "publishing")
"""The pages whose commands need no input but the example. The others' are only parsed here."""


def blocks(text, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", text)


def commands(text):
    """Each with whether it is a transcript, which shows its own inputs and output."""
    pattern = rf"(?m)^ *(\$ )?nativepkg ((?:{'|'.join(COMMANDS)}) .*)"
    found = re.findall(pattern, text.replace("\\\n", ""))
    return [(shlex.split(line, comments=True), bool(prompt)) for prompt, line in found]


@pytest.mark.parametrize("page", PAGES)
def test_links_and_commands(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8")) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]
    for words, _ in commands(PAGES[page]):
        assert parser_of(words[0]).parse_args(words[1:])


def test_the_readme_leads_to_every_page():
    assert {page for page in PAGES if f"({page})" not in PAGES["README.md"]} == {"README.md"}


def test_the_command_reference_is_current():
    written = runpy.run_path(str(ROOT / "ci/update-commands.py"))["markdown"]()

    assert PAGES["docs/commands.md"] == written, "run ci/update-commands.py"


def test_the_recipes_in_the_docs_are_valid():
    texts = [text for page in PAGES.values() for text in blocks(page, "toml")]
    names = []
    for text in (one for one in texts if "format = 1\n\n[package]" in one):
        Path("recipe.toml").write_text(text)
        root = read_table(Path("recipe.toml"), 1)
        names.append((parse_application if is_application(root) else parse_library)(root).name)

    assert {"myapp", "viewer", "acme"} <= set(names)


def test_packages_import_only_those_above_them():
    order = re.findall(r"(?m)^\| `(\w+)` \|", PAGES["docs/architecture.md"])
    source = ROOT / "src/nativepkg"
    assert {path.parent.name for path in source.glob("*/__init__.py")} | {"api"} == set(order)
    for rank, package in enumerate(order):
        for path in (source / package).rglob("*.py"):
            nodes = ast.walk(ast.parse(path.read_bytes()))
            modules = (node.module for node in nodes if isinstance(node, ast.ImportFrom))
            used = {name.split(".")[1] for name in modules if name.startswith("nativepkg.")}
            assert not used & set(order[rank + 1 :]), path


@pytest.mark.slow
def test_the_examples_run(monkeypatch, capsys):
    """On the real example, which also stands in for the reader's own programs."""
    monkeypatch.setenv("NATIVEPKG_CACHE", str(upstream.shared_cache()))
    ignored = shutil.ignore_patterns("build", "nativepkg.lock")
    shutil.copytree(programs.EXAMPLE, "recipes/myapp", ignore=ignored)
    programs.libtorch("build/Release/app.exe")
    assert nativepkg("bundle", "myapp").status == 0

    pages = ["README.md", *(f"docs/{name}.md" for name in RUN)]
    examples = {
        tuple(words): None for page in pages for words, shown in commands(PAGES[page]) if not shown
    }
    for words in examples:
        expanded = [path for word in words for path in sorted(glob.glob(word)) or [word]]
        result = nativepkg(*expanded)
        assert result.status == 0, f"{words}\n{result.stdout}{result.stderr}"
    exec(blocks(PAGES["docs/formats.md"], "python")[0], {})
    assert capsys.readouterr().out == ""
    shutil.rmtree("dist")
