"""What differs between operating systems in the layout of a bundle."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from nativepkg.archive.entry import DiskEntry, Entry
from nativepkg.archive.exact import ExactTree
from nativepkg.archive.opening import BINARY_SUFFIXES
from nativepkg.archive.tree import Tree
from nativepkg.bundle.contents import BundleContents, FileKind, link_between
from nativepkg.loader.target import operating_system
from nativepkg.util.platforms import OsName
from nativepkg.util.text import folder_of

LIB = "lib"
"""Where the libraries of a Linux bundle go."""


class Layout(ABC):
    """Where files go in a bundle for one operating system."""

    library_pattern: str
    """Fits the name of any shared library."""
    link_names: Sequence[str]
    """The files that a linker takes for the library `{}`, the best first."""
    has_links = False
    """A second name of a library can be a link to the first."""

    @abstractmethod
    def new_tree(self) -> Tree:
        """An empty tree that looks names up as the operating system does."""

    @abstractmethod
    def is_code(self, path: str, entry: Entry, *, is_expected: bool) -> bool:
        """Whether one of the user's files is a binary. `is_expected` justifies a closer look."""

    @abstractmethod
    def root_path(self, path: str, installed_as: str | None = None) -> str:
        """Where a program, or a library that stands for one, goes, given its installed path."""

    @abstractmethod
    def library_folder(self, program: str) -> str:
        """Where the libraries that this program loads by name go."""

    @abstractmethod
    def keep_attributes(self, contents: BundleContents) -> None:
        """Give the user's own files the modes and links that they are to have."""

    @abstractmethod
    def keep_plugin_modes(self, contents: BundleContents) -> None:
        """Keep each plugin executable that was, since its host may ask for that."""


class WindowsLayout(Layout):
    """Libraries lie beside the program that loads them."""

    library_pattern = "*.dll"
    link_names = ("{}.lib", "{}.dll")

    def new_tree(self) -> Tree:
        return Tree()

    def is_code(self, path: str, entry: Entry, *, is_expected: bool) -> bool:
        has_name = path.lower().endswith(BINARY_SUFFIXES)
        return has_name or (is_expected and entry.head().startswith(b"MZ"))

    def root_path(self, path: str, installed_as: str | None = None) -> str:
        return path

    def library_folder(self, program: str) -> str:
        return folder_of(program)

    def keep_attributes(self, contents: BundleContents) -> None:
        """Windows has no use for either."""

    def keep_plugin_modes(self, contents: BundleContents) -> None:
        """Windows has no modes."""


class LinuxLayout(Layout):
    """Programs lie in `bin`, and libraries in `lib`."""

    library_pattern = "*.so*"
    link_names = ("lib{}.so",)
    has_links = True

    def __init__(self) -> None:
        self._os = operating_system(OsName.LINUX)

    def new_tree(self) -> Tree:
        return ExactTree()

    def is_code(self, path: str, entry: Entry, *, is_expected: bool) -> bool:
        return self._os.is_binary(path, entry)

    def root_path(self, path: str, installed_as: str | None = None) -> str:
        if "/" in path:
            return path
        return installed_as or f"{LIB if self._os.has_binary_name(path) else 'bin'}/{path}"

    def library_folder(self, program: str) -> str:
        return LIB

    def keep_attributes(self, contents: BundleContents) -> None:
        """A link stays one if its file is shipped too, and is otherwise replaced by that file."""
        own = {
            item: item.entry.path
            for item in contents.items.values()
            if isinstance(item.entry, DiskEntry) and item.kind != FileKind.LICENCE
        }
        real = {file.resolve(): item.path for item, file in own.items() if not file.is_symlink()}
        for item, file in own.items():
            if file.is_symlink() and (target := real.get(file.resolve())):
                link = link_between(item.path, target)
                contents.put(replace(item, entry=link, kind=FileKind.LINK, reason="a link"))
            elif item.kind == FileKind.PROGRAM or item.executable:
                item.executable = not self._os.has_binary_name(item.path)
            elif (recorded := item.entry.executable) is not None:
                item.executable = recorded and not self._os.has_binary_name(item.path)
            else:
                item.executable = item.entry.head().startswith((b"#!", b"\x7fELF"))

    def keep_plugin_modes(self, contents: BundleContents) -> None:
        for path in contents.of_kind(FileKind.PLUGIN):
            contents.items[path].executable |= bool(contents.original(path).executable)


def layout(os: str) -> Layout:
    """The layout for an `OsName`."""
    return WindowsLayout() if os == OsName.WINDOWS else LinuxLayout()
