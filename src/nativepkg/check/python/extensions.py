"""Extension modules that load, but that `import` does not find or cannot start."""

import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase

from nativepkg.check.context import CheckContext
from nativepkg.check.report import Finding, Severity
from nativepkg.loader.graph import Module
from nativepkg.pyimport.interpreter import extension_name
from nativepkg.pyimport.mentions import imports_of, users_of_removed
from nativepkg.pyimport.site import Site
from nativepkg.pyimport.values import CTYPES_CALLS, WIN32_CALLS, Step, StepKind
from nativepkg.recipe.codes import Code
from nativepkg.util.text import base_name, join, quoted

_ENTRY_PREFIXES = ("PyInit_", "PyInitU_", "PyModExport_", "PyModExportU_")
_BY_PATH = (*CTYPES_CALLS, *WIN32_CALLS, "spec_from_file_location", "ExtensionFileLoader")
_TAGGED = re.compile(r"\.(?:cpython-|pypy|abi3)[\w-]*\.so$")


def unimportable(context: CheckContext, site: Site, loads: Sequence[Step]) -> Iterator[Finding]:
    """Report the `.pyd` files that `import` would fail on."""
    roots = [p.root for p in context.graph.processes if p.root.path.lower().endswith(".pyd")]
    plain = {edge.target.path for _, edge in context.graph.edges() if edge.target}
    plain |= {step.value for step in loads if step.kind == StepKind.LOAD}

    def imports_of(path: str) -> list[Step]:
        return [step for step in loads if step.kind == StepKind.LOAD_MODULE and step.value == path]

    return unimportable_among(site, roots, plain, imports_of)


def unimportable_among(
    site: Site, roots: Sequence[Module], plain: set[str], imports_of: Callable[[str], list[Step]]
) -> Iterator[Finding]:
    """Report misnamed or entry-less modules. Those in `plain` only count if they are imported."""
    found = {_stem(root) for root in roots if site.python.finds(root.path)}
    for root in (module for module in roots if module.binary and site.is_inside(module.path)):
        if _stem(root) not in found and not site.is_pure:
            fault = _misnamed
        elif site.python.finds(root.path) and site.python.lacks_entry(root):
            fault = _without_entry
        else:
            continue
        if (imports := imports_of(root.path)) or root.path not in plain:
            yield from filter(None, [fault(site, root, imports)])


def removed_extensions(site: Site) -> Iterator[Finding]:
    """Report the extensions that were installed and are gone, if their package imports them."""
    for path, compiled in site.listed_but_absent():
        if imports := users_of_removed(site, path, compiled):
            needed = [step for step in imports if step.must_succeed]
            yield Finding(
                code=Code.MISSING_LIBRARY,
                severity=Severity.ERROR if needed else Severity.WARNING,
                module=(needed or imports)[0].file,
                library=base_name(path),
                message=f"`{path}` is missing",
                notes=("its package's `RECORD` lists it", *_importers(needed or imports)),
                help="build the wheel again" if site.is_wheel else "install its package again",
            )


def _stem(module: Module) -> str:
    return join(module.folder, extension_name(module.path))


def _entries(module: Module) -> list[str]:
    names = module.binary.exports.names() if module.binary else ()
    return [name for name in names if name.startswith(_ENTRY_PREFIXES)]


def _severity(site: Site, module: Module, imports: list[Step]) -> Severity | None:
    """None for a plain library. A warning where the package may cope, or load it by its path."""
    if any(step.must_succeed for step in imports):
        return Severity.ERROR
    if not _entries(module):
        return Severity.WARNING if any(not step.guarded for step in imports) else None
    if imports or site.tree.find(f"{_stem(module)}.py"):
        return Severity.WARNING
    calls, sources = re.compile("|".join(_BY_PATH).encode()), site.sources(site.top_of(module.path))
    return (
        Severity.WARNING
        if any(calls.search(site.text(path)) for path in sources)
        else Severity.ERROR
    )


def _importers(imports: list[Step]) -> list[str]:
    return [f"{step.where} imports it" for step in imports[:1] if step.file]


def _misnamed(site: Site, module: Module, imports: list[Step]) -> Finding | None:
    severity, python = _severity(site, module, imports), site.python
    if severity is None:
        return None
    name = extension_name(module.path)
    names = [name + ending for ending in python.endings]
    if python.abi == "abi3" and fnmatchcase(module.name, f"*.{python.suffix}.*"):
        why = "an abi3 wheel is installed on later releases too, and those look only for"
    else:
        why = "the Python that it is installed for looks only for"
    return Finding(
        code=Code.MISSING_LIBRARY,
        severity=severity,
        library=module.name,
        path=module.path,
        chain=(module.path,),
        message=f"`import` does not find `{module.path}`",
        notes=(f"{why} {quoted(names)}", *_importers(imports)),
        help="build it with the Python, and for the platform, that the wheel's name says"
        if site.is_wheel
        else "install its package again, with this Python",
    )


def _without_entry(site: Site, module: Module, imports: list[Step]) -> Finding | None:
    severity = _severity(site, module, imports)
    if severity is None:
        return None
    expected, others = site.python.entry_points(module.path)[0], _entries(module)
    exported = [f"it exports {quoted(others)}"] if others else []
    return Finding(
        code=Code.MISSING_SYMBOL,
        severity=severity,
        library=module.name,
        path=module.path,
        module=module.path,
        chain=(module.path,),
        symbols=(expected,),
        message=f"`{module.path}` lacks `{expected}`, which `import` calls",
        notes=(*exported, *_importers(imports)),
        help="give the module the same name in its source and in the build, and export that "
        "function with `PyMODINIT_FUNC`",
    )


def unimportable_on_linux(context: CheckContext, site: Site) -> Iterator[Finding]:
    """Report the `.so` files that `import` would fail on. `libNAME.so` counts only if imported."""

    def is_meant(path: str) -> bool:
        return bool(_TAGGED.search(path)) or not base_name(path).startswith("lib")

    modules = [
        module
        for module in context.graph.modules
        if module.path.endswith(".so")
        and extension_name(module.path).isidentifier()
        and (site.is_wheel or is_meant(module.path))
    ]
    needed = {edge.target.path for _, edge in context.graph.edges() if edge.target}
    plain = needed | {module.path for module in modules if not is_meant(module.path)}
    return unimportable_among(site, modules, plain, lambda path: list(imports_of(site, path)))
