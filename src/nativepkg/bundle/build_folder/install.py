"""Giving the closure of a program to the copy that a build system has installed."""

import posixpath
import stat
from pathlib import Path

from nativepkg.archive.entry import DiskEntry, Entry, same_content
from nativepkg.archive.opening import not_found
from nativepkg.binary.elf import read_elf
from nativepkg.bundle.build_folder.in_place import Vendored, VendorRequest, checked_closure
from nativepkg.bundle.build_folder.leftovers import RECORDS
from nativepkg.bundle.contents import FileKind, Item
from nativepkg.bundle.linux.patching import RunPath, with_run_path
from nativepkg.bundle.project import choose_variant, load_project
from nativepkg.loader.linux.images import expand
from nativepkg.sources.session import Session
from nativepkg.util.errors import NativepkgError
from nativepkg.util.files import remove, replacing
from nativepkg.util.text import folder_of, join


def install(
    program: Path, copy: Path, name: str, request: VendorRequest, session: Session
) -> Vendored:
    """Write what `program` needs around `copy`. The result's paths start at the copy's folder.

    On Linux that is a folder `name.libs`, because a prefix such as `/usr/local` is shared: a
    library in its `lib` would be loaded by every program of the machine.
    """
    program = program.absolute()
    if not copy.is_file():
        raise not_found(copy)
    project = load_project(str(program), session)
    if copy.is_symlink() or DiskEntry(copy).head()[:4] != DiskEntry(program).head()[:4]:
        session.progress.say(f"leaving `{copy}` alone: it only has the program's name")
        return Vendored([], [], None)
    platform = choose_variant(project, request.settings, program.parent / RECORDS).platform
    plan, report = checked_closure(program, platform, request, session)
    if not report.ok:
        return Vendored([], [], report)

    root = next(item for item in plan.items if item.kind is FileKind.PROGRAM)
    others = [item for item in plan.items if item is not root]
    is_windows = plan.target.platform.is_windows
    if any(item.kind is FileKind.LAUNCHER for item in others) or (is_windows and "/" in root.path):
        raise NativepkgError(
            f"`{program.name}` needs a launcher or files above its folder, so it only works in a "
            "bundle's own layout",
            "ship it with `nativepkg bundle`, and give `nativepkg_vendor` NO_INSTALL",
        )
    in_bin = copy.absolute().parent.name == "bin"
    top = "" if is_windows else f"{'../lib/' if in_bin else ''}{name}.libs"
    for item in others:
        mode = 0o755 if item.executable else 0o644
        _write(copy.parent / top / item.path, item.entry, mode)
    if others and not is_windows:
        edited = with_run_path(
            copy.name, DiskEntry(copy), _run_path(root, top, copy), session.cache
        )
        _write(copy, edited, stat.S_IMODE(copy.stat().st_mode))
    return Vendored([join(top, item.path) for item in others], [], report)


def _run_path(root: Item, top: str, copy: Path) -> RunPath:
    """The run path that was checked, led into `top`, and then the copy's own."""
    with root.entry.open() as bundled, copy.open("rb") as installed:
        checked, own = RunPath.of(read_elf(bundled)), RunPath.of(read_elf(installed))
    folders = (expand(entry, folder_of(root.path)) for entry in checked.entries)
    entries = [f"$ORIGIN/{posixpath.normpath(f'{top}/{f}')}" for f in folders if f is not None]
    return checked._replace(entries=tuple(dict.fromkeys([*entries, *own.entries])))


def _write(path: Path, entry: Entry, mode: int) -> None:
    if entry.link is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        remove(path)
        path.symlink_to(entry.link)
    elif not (path.is_file() and same_content(entry, DiskEntry(path))):
        with replacing(path) as stream:
            stream.writelines(entry.chunks())
        path.chmod(mode)
