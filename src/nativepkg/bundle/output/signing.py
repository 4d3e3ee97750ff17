"""Running the recipe's signing command on copies of the user's own binaries."""

import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nativepkg.archive.entry import DiskEntry, Entry, same_content
from nativepkg.binary.facts import DamagedError
from nativepkg.binary.pe import read_pe
from nativepkg.bundle.collect import Plan
from nativepkg.bundle.contents import FileKind, Item
from nativepkg.bundle.layout import layout
from nativepkg.recipe.application import Application
from nativepkg.sources.session import Session
from nativepkg.util.errors import NativepkgError
from nativepkg.util.files import scratch_folder
from nativepkg.util.progress import Progress
from nativepkg.util.text import decode

_FILE = "{file}"
_PLAIN_PATH = re.compile(r"(?:[A-Za-z]:)?[\w./\\+-]+")
_RUN = re.compile("[a-z0-9]+")
_TELLING = 4
"""Shorter text turns up inside other words by chance."""


def _own_binaries(plan: Plan) -> list[Item]:
    """The roots and the unsigned libraries from their folders, unless they are third-party."""
    modules = {module.path: module for module in plan.graph.modules if not module.member}

    def is_own(item: Item) -> bool:
        if item.kind in (FileKind.LAUNCHER, FileKind.DOCTOR):
            return plan.target.platform.is_windows
        module = modules.get(item.path)
        if (
            not module
            or not module.binary
            or item.attribution
            or not (item.location and item.location.is_own)
        ):
            return False
        return item.kind in (FileKind.PROGRAM, FileKind.PLUGIN) or not module.binary.pe.signed

    return [item for item in plan.items if is_own(item)]


def sign(plan: Plan, app: Application, session: Session) -> Plan:
    """Give the plan signed copies of the user's own binaries."""
    scratch, signed = session.cleanup.enter_context(scratch_folder()), {}
    for item in _own_binaries(plan):
        copy = scratch / item.path
        copy.parent.mkdir(parents=True, exist_ok=True)
        with copy.open("wb") as stream:
            stream.writelines(item.entry.chunks())
        sign_file(copy, item.entry, item.path, app, session.progress)
        copy.chmod(0o755 if item.executable else 0o644)
        signed[item] = replace(item, entry=DiskEntry(copy), original=item.original or item.entry)
    items = [signed.get(item, item) for item in plan.items]
    tree = layout(plan.target.os.name).new_tree()
    for item in items:
        tree.add(item.path, item.entry)
    return replace(plan, items=items, installation=replace(plan.installation, tree=tree))


def sign_file(
    copy: Path, original: Entry, shown: str, app: Application, progress: Progress
) -> None:
    """Run the recipe's command on one file, in the recipe's folder. `shown` names it in errors."""
    words = [*app.sign, *([] if any(_FILE in word for word in app.sign) else [_FILE])]
    program = words[0]
    # Arguments often hold a password, and a first word that is no plain path may hold arguments.
    name = f"`{program}`" if _PLAIN_PATH.fullmatch(program) else "the program of `sign`"
    if "/" in program or "\\" in program:
        program = shutil.which(str(app.folder.absolute() / program)) or program
    progress.say(f"signing {shown}")
    filled = [word.replace(_FILE, str(copy)) for word in (program, *words[1:])]
    done = _run(filled, app.folder, name)
    if done.returncode or not copy.is_file():
        problem = f"{name} failed to sign `{shown}` (exit status {done.returncode})"
    elif not _is_signed(DiskEntry(copy), original):
        problem = f"{name} left `{shown}` unsigned"
    else:
        return
    output = decode(done.stdout, "replace").replace("\0", "").strip().splitlines()[-12:]
    raise NativepkgError(
        "\n".join([problem, *(_masked(line, words[1:]) for line in output)]),
        "correct `sign` in the recipe: the command must sign {file} in place",
    )


def _run(words: Sequence[str], folder: Path, name: str) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(words, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    except (OSError, ValueError) as error:
        why = error.strerror if isinstance(error, OSError) else "a word has a forbidden character"
        raise NativepkgError(
            f"signing failed, as {name} cannot be run: {why}",
            "install it, or give its path, and write each word apart: "
            'sign = ["signtool", "sign", "{file}"]',
        ) from None


def _is_signed(copy: Entry, original: Entry) -> bool:
    """ELF has no one kind of signature, so there the command must at least change the file."""
    if not original.head().startswith(b"MZ"):
        return not same_content(copy, original)
    try:
        with copy.open() as stream:
            return read_pe(stream).pe.signed
    except DamagedError:
        return True  # The check that follows says what became of it.


def _masked(line: str, arguments: Sequence[str]) -> str:
    """The line without any word that repeats a piece of an argument, however it was quoted."""
    secret = " ".join(arguments).replace(_FILE, " ").lower()
    pieces = {*secret.split(), *_RUN.findall(secret)}

    def repeats(word: str) -> bool:
        runs = _RUN.findall(word)
        return (
            not pieces.isdisjoint([word, *runs])
            or any(len(piece) >= _TELLING and piece in word for piece in pieces)
            or any(len(run) >= _TELLING and run in secret for run in runs)
            or not (secret.isascii() or word.isascii())
        )

    return re.sub(r"\S+", lambda word: "***" if repeats(word[0].lower()) else word[0], line)
