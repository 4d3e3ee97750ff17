"""`[[hosts]]`: a program, such as Node, that loads native code which it does not import."""

from typing import Literal, NamedTuple

from nativepkg.recipe.schema import Paths
from nativepkg.recipe.table import Table


class Host(NamedTuple):
    """How to recognise a host's application, and how the host loads its native modules.

    Paths start at the application's top folder, and `{program}` in them is the program's name.
    With an `archive`, `{contents}` is the folder and `{library}` the library that it names.
    """

    title: str
    programs: tuple[str, ...] = ("*",)
    """Patterns for the names of the host's program."""
    program_folder: str = ""
    """The folder directly below the top in which the program lies, if not in the top itself."""
    marks: Paths = ()
    """Files, any one of which identifies the application. Only their names may hold wildcards."""
    archive: Literal["pyinstaller"] | None = None
    """The format of an archive inside the program, which identifies it."""
    modules: Paths = ()
    """Patterns for the libraries that it loads. With no `marks` or `archive`, in any folder."""
    exports: tuple[str, ...] = ()
    """How one of a module's exports starts. A lone file is recognised by them too."""
    optional: Paths = ()
    """Patterns for those of the `modules` that it works without."""
    helpers: Paths = ()
    """Patterns for the programs that packages bring along, and that may never be started."""
    on_demand: tuple[str, ...] = ()
    """Patterns for libraries, loaded by name, that its packages only install when asked to."""
    own_folder: Literal["no", "first", "instead"] = "no"
    """Whether Windows searches a module's folder for its imports, before the program's or not."""
    added: Paths = ()
    """The folders that it gives to `SetDllDirectory`."""
    path: Paths = ()
    """The folders that it puts on PATH or LD_LIBRARY_PATH."""
    adds_folders: bool = False
    """The application's own code is expected to make further folders searched."""
    loaded: Paths = ()
    """Patterns for the libraries that it loads before any module."""
    required: Paths = ()
    """Patterns for the files that it does not start without."""
    dependencies: Paths = ()
    """Files in the format of `.deps.json`, which list the `modules` that the application has."""
    replaces: tuple[str, ...] = ()
    """The recipes whose `[[needs]]` it meets in its own way."""
    supplies: tuple[str, ...] = ()
    """Patterns for what the running host answers for: delay loads, and any load if it is absent."""
    unseen: str | None = None
    """What no check of its applications can see."""
    symbols: tuple[str, ...] = ()
    """How the symbols start that a Linux module takes from it."""
    api_needed: str = ""
    """The export of a module that returns the version of the host's API that it needs."""
    api_offered: str = ""
    """The host's export that gives the newest version that it has."""
    packages: str = ""
    """The name of the folders that hold its installed packages."""

    def validate(self, table: Table) -> None:
        if not self.modules:
            raise table.error(None, "`hosts` names no module", 'add modules = ["plugins/*.dll"]')
        if "/" in self.program_folder:
            raise table.error("program_folder", "`program_folder` is nested", "name one folder")
