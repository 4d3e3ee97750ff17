"""Source trees and git repositories for builds to start from."""

import sys
import textwrap
from pathlib import Path

from lab.project import recipe
from lab.tools import call

MAKER = """\
import os, pathlib, sys
prefix, runs = map(pathlib.Path, sys.argv[1:3])
with runs.open("a") as stream:
    stream.write("run\\n")
prefix.mkdir(exist_ok=True)
words = [pathlib.Path("value.txt").read_text().strip(), *sys.argv[3:]]
(prefix / "out.txt").write_text(" ".join(words))
"""
"""A build that needs no compiler: installs `value.txt` and its options, and counts its runs."""


def write_tree(folder, files):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(content))
    return Path(folder).absolute()


def made_by_script(source, more="", steps=""):
    """Write `recipes/demo`, which runs `make.py` on a source given as TOML."""
    runs = Path("runs").absolute().as_posix()
    return recipe(
        f'[build]\nexpect = "out.txt"\n{textwrap.dedent(more)}\n[[build.source]]\n{source}\n'
        f'[[build.step]]\nname = "make"\ncwd = "{{source}}"\n'
        f'run = ["{{python}}", "make.py", "{{prefix}}", "{runs}", "{{options}}"]\n'
        f"{textwrap.dedent(steps)}",
        "recipes/demo",
        "demo",
    )


def runs():
    return len(Path("runs").read_text().split()) if Path("runs").exists() else 0


def git(folder, *args):
    settings = ("user.name=Test", "user.email=test@example.invalid", "protocol.file.allow=always")
    options = [word for setting in settings for word in ("-c", setting)]
    return call("git", *options, *args, cwd=folder).strip()


def commit(folder, files, tag=None):
    """Add files to a repository, which is made if need be. Returns the commit."""
    write_tree(folder, files)
    git(folder, "init", "--quiet")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", "Change")
    if tag:
        git(folder, "tag", "--force", "--annotate", "--message", tag, tag)
    return git(folder, "rev-parse", "HEAD")


def fake_program(path, body):
    """A program written in Python."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!{sys.executable}\n{textwrap.dedent(body)}")
    path.chmod(0o755)
    return path
