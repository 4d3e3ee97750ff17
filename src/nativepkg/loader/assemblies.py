"""Side-by-side manifests: the assemblies that a module asks for, and the files they redirect."""

from typing import NamedTuple
from xml.parsers import expat

from nativepkg.archive.tree import Tree
from nativepkg.binary.facts import Binary
from nativepkg.loader.graph import Module
from nativepkg.text import folder_of, join


class Declared(NamedTuple):
    dependencies: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    fault: str | None = None
    """Why Windows would refuse the manifest."""


def declared_by(module: Module, binary: Binary, tree: Tree) -> Declared:
    """The embedded manifest, or for a program without one, `NAME.exe.manifest` beside it."""
    data = binary.manifest
    if data is None and binary.is_program and (path := tree.find(module.path + ".manifest")):
        data = tree.entries[path].read()
    return parse(data) if data else Declared()


def parse(data: bytes) -> Declared:
    dependencies: list[str] = []
    files: list[str] = []
    stack: list[tuple[str, dict[str, str]]] = []
    ended = False

    def start(tag: str, attributes: dict[str, str]) -> None:
        tag, name = tag.rpartition(":")[2], attributes.get("name")
        parents = [parent for parent, _ in stack[-2:]]
        if name and tag == "file" and len(stack) == 1:
            files.append(name.replace("\\", "/"))
        wanted = (
            name and tag == "assemblyIdentity" and parents == ["dependency", "dependentAssembly"]
        )
        if name and wanted and stack[-2][1].get("optional") != "yes":
            dependencies.append(name)
        stack.append((tag, attributes))

    def end(_: str) -> None:
        nonlocal ended
        stack.pop()
        ended = not stack

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = start, end
    try:
        parser.Parse(data.lstrip(b" \t\r\n"), True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        if not ended:  # Resources are often padded after the last tag.
            return Declared(fault=str(error))
    return Declared(tuple(dependencies), tuple(files))


def private_assembly(name: str, folder: str, tree: Tree) -> dict[str, str] | None:
    """The files of an assembly below `folder`, from lower-case name to where each should lie."""
    for place in (
        f"{name}.dll",
        f"{name}.manifest",
        f"{name}/{name}.dll",
        f"{name}/{name}.manifest",
    ):
        path = tree.find(join(folder, place))
        if path is None:
            continue
        if place.endswith(".dll"):
            return {f"{name}.dll".lower(): path}
        return redirections(parse(tree.entries[path].read()), folder_of(path))
    return None


def redirections(declared: Declared, folder: str) -> dict[str, str]:
    return {file.lower(): join(folder, file) for file in declared.files}
