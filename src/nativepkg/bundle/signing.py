"""Running the recipe's signing command on copies of the user's own binaries."""

import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nativepkg.archive.entry import DiskEntry
from nativepkg.bundle.shipment import Item, Shipment
from nativepkg.errors import NativepkgError
from nativepkg.loader.graph import Graph
from nativepkg.progress import Progress
from nativepkg.text import decode

_FILE = "{file}"


def own_binaries(shipment: Shipment, graph: Graph) -> list[Item]:
    """The roots, and the unsigned libraries from their folders that no vendor's code brought in."""
    modules = {module.path: module for module in graph.modules}

    def is_own(item: Item) -> bool:
        module = modules.get(item.path)
        if (
            not module
            or not module.binary
            or module.known
            or not (item.place and item.place.is_own)
        ):
            return False
        if item.kind in ("program", "plugin"):
            return True
        importer = modules.get(item.needed_by or "")
        return not module.binary.pe.signed and not (importer and importer.known)

    return [item for item in shipment.items.values() if is_own(item)]


def sign(
    shipment: Shipment,
    items: Sequence[Item],
    command: Sequence[str],
    folder: Path,
    scratch: Path,
    progress: Progress,
) -> None:
    """The command runs in the recipe's folder, without a shell, once for each file."""
    words = [*command, *([] if any(_FILE in word for word in command) else [_FILE])]
    program = words[0]
    if "/" in program or "\\" in program:
        program = shutil.which(str(folder.absolute() / program)) or program
    for item in items:
        copy = scratch / item.path
        copy.parent.mkdir(parents=True, exist_ok=True)
        with copy.open("wb") as stream:
            stream.writelines(item.entry.chunks())
        progress.say(f"signing {item.path}")
        # The command is never shown: it often holds a password.
        filled = [word.replace(_FILE, str(copy)) for word in (program, *words[1:])]
        try:
            done = subprocess.run(
                filled, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            )
        except OSError as error:
            raise NativepkgError(
                f"the signing command `{words[0]}` cannot be run: {error.strerror}",
                "install it, or give its path, and write each word apart: "
                'sign = ["signtool", "sign", "{file}"]',
            ) from None
        if done.returncode or not copy.is_file():
            said = decode(done.stdout, "replace").strip().splitlines()[-12:]
            what = f"`{words[0]}` failed to sign `{item.path}` (exit status {done.returncode})"
            raise NativepkgError(
                "\n".join([what, *said]),
                "correct `sign` in the recipe: the command must sign {file} in place",
            )
        copy.chmod(0o755 if item.executable else 0o644)
        shipment.put(replace(item, entry=DiskEntry(copy)))
