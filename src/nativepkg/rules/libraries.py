"""missing-library, optional-feature: what nothing on the target resolves."""

from collections.abc import Iterator

from nativepkg.loader.graph import Edge
from nativepkg.loader.system import system
from nativepkg.loader.windows import SEARCH_FLAGS
from nativepkg.recipe.catalog import Known
from nativepkg.recipe.variant import describe_cuda
from nativepkg.rules.case import Case, Hint, Use, by_library, grouped, library_name, on_edges
from nativepkg.rules.report import Finding
from nativepkg.text import base_name, folder_of, matches, quoted

_VERBS = {
    "import": "imports",
    "delay": "delay-loads",
    "forward": "forwards exports to",
    "runtime": "loads",
}
_COMMON_EDITIONS = ("win10-n", "server")


def missing_libraries(case: Case) -> Iterator[Finding]:
    elsewhere: dict[str, str] = {}
    for path in reversed(case.world.tree.entries):
        elsewhere[base_name(path).lower()] = path
    missing = (use for use in case.uses() if use.edge.is_missing and _is_news(case, use.edge))
    for name, uses in grouped(missing, by_library).items():
        process, edge = uses[0]
        library = library_name(edge)
        stranded = edge.target.path if edge.target else elsewhere.get(name)
        known = case.known(edge)
        if known and known.provides.assembly:
            stranded = None
        hint = _out_of_reach(uses[0], stranded) if stranded else _absent(case, edge, known)
        if not stranded and name in case.hints:
            hint = Hint(case.hints[name].note or hint.note, case.hints[name].help or hint.help)
        severity = "error"
        if matches(name, case.excluded):
            severity = "warning"
            hint = Hint(
                "the recipe excludes it", "see that it is installed on every customer's machine"
            )
        state = "is not where the loader looks" if stranded else "is missing"
        what = "the side-by-side assembly " if edge.need.assembly else ""
        notes = (_who_needs(uses), hint.note, known.provides.note if known else None)
        finding = Finding(
            code="missing-library",
            severity=severity,
            library=library,
            message=f"{what}`{library}` {state}",
            notes=(*filter(None, notes), *case.origin_notes(edge.importer)),
            help=hint.help or "",
        )
        yield on_edges(uses, finding)
    yield from _listed_but_gone(case)


def _is_news(case: Case, edge: Edge) -> bool:
    if edge.need.is_optional and "*" in edge.need.library:
        return False
    known = case.known(edge)  # A debug runtime has a finding of its own.
    return not (known and known.provides.debug and case.settings.config != "debug")


def _who_needs(uses: list[Use]) -> str:
    need = uses[0].edge.need
    alike = dict.fromkeys(use.edge.importer.name for use in uses if use.edge.need.kind == need.kind)
    verb, *rest = _VERBS[need.kind].split(" ", 1)
    words = [quoted(alike), verb if len(alike) == 1 else verb.removesuffix("s"), *rest, "it"]
    if need.kind == "runtime":
        words.append("while running")
    if need.rule and need.rule.purpose:
        words.append(f"for {need.rule.purpose}")
    return " ".join(words)


def _out_of_reach(use: Use, path: str) -> Hint:
    """The library is in the bundle, and the loader does not search its folder."""
    process, edge = use
    flags = edge.importer.binary.load_flags if edge.importer.binary else 0
    if edge.need.kind == "import" and flags & SEARCH_FLAGS:
        return Hint(
            f"`{edge.importer.name}` was linked with /DEPENDENTLOADFLAG:{flags:#x}, which hides `{path}`",
            "link without that option, or with /DEPENDENTLOADFLAG:0x1100",
        )
    if edge.need.folders is not None:
        return Hint(f"it lies at `{path}`", f"move it to {_place(edge.need.folders[0])}")
    if process.role in ("plugin", "extension") and edge.need.kind in ("runtime", "delay"):
        return Hint(
            f"a load by bare name searches the host program's folder, and never finds `{path}`",
            "load it by its full path before its first use, then pass "
            f"`--allow missing-library:{base_name(path)}`",
        )
    if process.role == "plugin":
        return Hint(
            f"Windows searches the host program's folder, not the plugin's, and never finds `{path}`",
            "name it in a `<file>` element of the plugin's manifest, or have the host supply it "
            "(`--against`); if the host loads plugins with their folder searched, drop `--as plugin`",
        )
    return Hint(
        f"it lies at `{path}`, but Windows searches the folder of `{process.root.name}`",
        f"move it to {_place(folder_of(process.root.path))}",
    )


def _place(folder: str) -> str:
    return f"`{folder}/`" if folder else "the top folder"


def _absent(case: Case, edge: Edge, known: Known | None) -> Hint:
    name, target = edge.need.library.lower(), case.world.system
    if edge.need.assembly:
        return Hint(
            "without it Windows refuses to start the program (error 14001)",
            f"ship the folder `{edge.need.library}` with its manifest beside `{edge.importer.name}`",
        )
    if name.startswith(("api-ms-", "ext-ms-")):
        return Hint(f"{target.title} has no such API set", "build for an older Windows SDK target")
    if target.has(name, case.world.machine):
        return Hint(
            "Windows has it, but the importer's /DEPENDENTLOADFLAG leaves System32 out",
            "link with /DEPENDENTLOADFLAG:0x1100",
        )
    if edge.need.rule and edge.need.rule.need == "optional":
        return Hint(None, f'if you use it, add `include = ["{edge.need.library}"]` to the recipe')
    if edge.need.folders and edge.need.folders[0]:
        place = _place(edge.need.folders[0])
        return Hint(None, f"put it in {place}, from the same release as `{edge.importer.name}`")
    if known:
        return _from_recipe(known, edge.need.library)
    owner = edge.importer.known
    also = (
        f", or take both from `--with {owner.library.name}==VERSION`"
        if owner and owner.library.sources
        else ""
    )
    return Hint(None, f"give `nativepkg bundle` its folder with `--search DIR`{also}")


def _from_recipe(known: Known, name: str) -> Hint:
    library, provides = known
    note = f"it is part of {library.name}"
    if provides.restricted:
        note += f": {provides.restricted}"
    elif library.choose == "cuda" and (releases := provides.cuda_releases(name)):
        note += f" for CUDA {describe_cuda(releases)}"
    if provides.advice:
        return Hint(note, provides.advice)
    if library.choose == "toolset":
        return Hint(
            f"{note}, not of Windows",
            "`nativepkg bundle` vendors it; if your installer runs the Visual C++ "
            "Redistributable, pass `--assume vcredist`",
        )
    if not library.sources:
        return Hint(note, "give `nativepkg bundle` its folder with `--search DIR`")
    if library.choose == "ask":
        return Hint(
            note,
            f"give `nativepkg bundle` the release that you built against: `--with {library.name}==VERSION`, "
            "or `--search DIR`",
        )
    how = " from NVIDIA's packages, given `--cuda X.Y`," if library.choose == "cuda" else ""
    return Hint(note, f"`nativepkg bundle` vendors it{how} or from `--search DIR`")


def _listed_but_gone(case: Case) -> Iterator[Finding]:
    """Files of the manifest that are gone, where no importer misses them."""
    asked = {edge.need.library.lower() for _, edge in case.graph.edges() if edge.is_missing}
    for file in case.manifest.files if case.manifest and case.whole else ():
        name = base_name(file.path)
        if case.world.tree.find(file.path) is None and name.lower() not in asked:
            yield Finding(
                code="missing-library",
                severity="error" if file.kind in ("program", "plugin", "data") else "warning",
                library=name,
                message=f"`{file.path}` is missing",
                notes=(f"the bundle's manifest lists it as {file.reason or file.kind}",),
                help="unpack or make the bundle again",
            )


def optional_features(case: Case) -> Iterator[Finding]:
    target = case.world.system
    system_uses = (use for use in case.uses() if use.edge.provider == "system")
    editions = [system(name) for name in _COMMON_EDITIONS if target.name in ("win10", "win11")]
    for name, uses in grouped(system_uses, by_library).items():
        lacking = [one for one in (target, *editions) if name in one.lacks]
        if not lacking:
            continue
        feature = lacking[0].lacks[name]
        finding = Finding(
            code="optional-feature",
            severity="error" if name in target.lacks else "warning",
            library=library_name(uses[0].edge),
            message=f"`{name}` is not part of " + " or ".join(one.title for one in lacking),
            notes=(_who_needs(uses), f"it comes with {feature}"),
            help=f"tell customers to install {feature}, or build without the code that needs it",
        )
        yield on_edges(uses, finding)
