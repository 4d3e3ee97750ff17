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
_SEARCH = "give `nativepkg bundle` its folder with `--search DIR`"
_COMMON_EDITIONS = ("win10-n", "server")


def missing_libraries(case: Case) -> Iterator[Finding]:
    elsewhere = {base_name(path).lower(): path for path in reversed(case.world.tree.entries)}
    missing = (use for use in case.uses() if use.edge.is_missing and _is_news(case, use.edge))
    for name, uses in grouped(missing, by_library).items():
        edge = uses[0].edge
        library, known = library_name(edge), case.known(edge)
        stranded = edge.target.path if edge.target else elsewhere.get(name)
        if stranded and not (known and known.provides.assembly):
            state, hint = "is not where the loader looks", _out_of_reach(uses[0], stranded)
        else:
            usual, given = _absent(case, edge, known), case.hints.get(name, Hint())
            state, hint = "is missing", Hint(given.note or usual.note, given.help or usual.help)
        own = case.cure(uses[0], stranded)
        hint = Hint(own.note or hint.note, own.help or hint.help)
        excluded = matches(name, case.excluded)
        if excluded:
            hint = Hint("the recipe excludes it", "see that every customer's machine has it")
        what = "the side-by-side assembly " if edge.need.assembly else ""
        notes = (_who_needs(uses), hint.note, known.provides.note if known else None)
        finding = Finding(
            code="missing-library",
            severity="warning" if excluded else "error",
            library=library,
            message=f"{what}`{library}` {state}",
            notes=(*filter(None, notes), *case.origin_notes(edge.importer)),
            help=hint.help or "",
        )
        yield on_edges(uses, finding)
    yield from _hidden_by_windows(case, elsewhere)
    yield from _listed_but_gone(case)


def _is_news(case: Case, edge: Edge) -> bool:
    if edge.need.is_optional and "*" in edge.need.library:
        return False
    known, settings = case.known(edge), case.settings
    # Unless it is wanted, a debug runtime has a finding of its own.
    wanted = settings.config == "debug" or any(a.code == "debug-runtime" for a in settings.allow)
    return wanted or not (known and known.provides.debug)


def _hidden_by_windows(case: Case, elsewhere: dict[str, str]) -> Iterator[Finding]:
    """The bundle's library is out of reach, and an unrelated one of Windows has its name."""
    target = case.world.system
    from_system = (use for use in case.uses() if use.edge.provider == "system")
    for name, uses in grouped(from_system, by_library).items():
        # Where there is a list of exports, it tells whether Windows' library will do.
        will_do = target.is_fixed(name) or name in target.redistributable
        if name in elsewhere and not will_do and target.exports(name) is None:
            hint = _out_of_reach(uses[0], elsewhere[name])
            finding = Finding(
                code="missing-library",
                severity="error",
                library=base_name(elsewhere[name]),
                message=f"Windows loads its own `{name}`, not `{elsewhere[name]}`",
                notes=(_who_needs(uses), hint.note or ""),
                help=hint.help or "",
            )
            yield on_edges(uses, finding)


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
            f"`{edge.importer.name}` was linked with /DEPENDENTLOADFLAG:{flags:#x}, "
            f"which hides `{path}`",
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
            f"Windows searches the host's folder, not the plugin's, and never finds `{path}`",
            "name it in a `<file>` element of the plugin's manifest, or have the host supply it "
            "(`--against`); if the host has the plugin's folder searched, drop `--as plugin`",
        )
    if process.role == "extension":
        return Hint(
            f"it lies at `{path}`, but Python searches the folder of `{process.root.name}`",
            f"move it to {_place(process.root.folder)}; if your package calls "
            "`os.add_dll_directory` first, name that folder with `--against`",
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
            f"ship the folder `{edge.need.library}` beside `{edge.importer.name}`, "
            "with a manifest for the very version that is asked for",
        )
    if name.startswith(("api-ms-", "ext-ms-")):
        return Hint(f"{target.title} has no such API set", "build for an older Windows SDK target")
    if edge.need.folders is None and target.has(name, case.world.machine):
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
    help, owner = _SEARCH, edge.importer.known
    if owner and owner.library.sources:
        help += f", or take both from `--with {owner.library.name}==VERSION`"
    return Hint(None, help)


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
        return Hint(note, _SEARCH)
    if library.choose == "ask":
        return Hint(
            note,
            "give `nativepkg bundle` the release that you built against: "
            f"`--with {library.name}==VERSION`, or `--search DIR`",
        )
    how = " from NVIDIA's packages, given `--cuda X.Y`," if library.choose == "cuda" else ""
    return Hint(note, f"`nativepkg bundle` vendors it{how} or from `--search DIR`")


def _listed_but_gone(case: Case) -> Iterator[Finding]:
    """Files of the manifest that are gone, where no importer misses them."""
    asked = {by_library(u) for u in case.uses() if u.edge.is_missing and u.severity == "error"}
    for file in case.manifest.files if case.manifest and case.whole else ():
        name = base_name(file.path)
        if case.world.tree.find(file.path) is None and name.lower() not in asked:
            yield Finding(
                code="missing-library",
                severity="warning" if file.kind == "licence" else "error",
                library=name,
                path=file.path,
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
