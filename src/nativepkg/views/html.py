"""A report as one web page, with no script and nothing to fetch."""

import base64
import errno
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from nativepkg import __version__
from nativepkg.binary.facts import GpuCode
from nativepkg.check.context import CheckContext
from nativepkg.check.gpu import kernels_of
from nativepkg.check.report import Finding, Report, Requirements
from nativepkg.check.summary import by_licence, requirement_lines, verdict
from nativepkg.loader.graph import Module, Role
from nativepkg.recipe.gpus import generation_of, generations, runs_as
from nativepkg.util.errors import NativepkgError
from nativepkg.util.files import write_user_file
from nativepkg.util.text import byte_size, count
from nativepkg.views.loads import KINDS, ProcessView, all_nodes, by_package, views_of
from nativepkg.views.markup import Markup, joined, lines, prose, tag
from nativepkg.views.outline import BOXES, outline
from nativepkg.views.svg import Drawing, draw

_LARGEST_FILES = 15
_MOST_UNGROUPED = 12


def write_page(file: Path, title: str, context: CheckContext, report: Report) -> None:
    """Write the report of a check as a web page."""
    try:
        _refuse_binary(file)
        write_user_file(file, page(title, context, report).encode())
    except (OSError, ValueError) as error:  # A path such as `.` has no name.
        cause = error.strerror if isinstance(error, OSError) else "it is a folder"
        help = "give `--html` the name of a file in a folder that can be written"
        if isinstance(error, OSError) and error.errno == errno.ENXIO and file.is_fifo():
            cause, help = "nothing reads this pipe", "start its reader first, or name a file"
        raise NativepkgError(f"`{file}` cannot be written: {cause}", help) from None


def _refuse_binary(file: Path) -> None:
    """Refuse to overwrite a binary: in `check --html *.zip`, the first zip is the page."""
    if file.is_file() and file.resolve().suffix.lower() not in (".html", ".htm"):
        with file.open("rb") as stream:
            if b"\0" in stream.read(1 << 12):
                raise NativepkgError(
                    f"`{file}` is not a web page, and the report would replace it",
                    "give `--html` a name such as `report.html`",
                )


def page(title: str, context: CheckContext, report: Report) -> str:
    """Render the report of a check as an HTML document."""
    views = views_of(context, system=False)
    drawing = draw(_grouped(views, context)) if views else None
    style = Path(__file__).with_name("page.css").read_text("utf-8")
    style += f".graph {{ --width: {drawing.width if drawing else 0:.0f}px; }}\n"
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    sections = {
        "requirements": ("The customer needs", _requirements(report)),
        "findings": ("Findings", _findings(report)),
        "graph": ("Load graph", _graph(views, drawing, context.graph.owner)),
        "gpus": ("GPU coverage", _gpus(context, report)),
        "licences": ("Licences", _licences(report)),
        "sizes": ("Sizes", _sizes(context)),
        "unchecked": ("Not checked", _unchecked(report)),
    }
    word, summary = verdict(report)
    header = tag(
        "header",
        tag("h1", title),
        tag("p", tag("strong", word), " ", tag("span", summary), id="verdict", class_=word),
        tag("nav", *(tag("a", name, href=f"#{key}") for key, (name, _) in sections.items())),
    )
    parts = (
        tag("section", tag("h2", name), *body, id=key) for key, (name, body) in sections.items()
    )
    footer = f"Made by nativepkg {__version__}, which read these files and did not run them."
    return f"""\
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
{tag("title", f"{title}: {word}")}
<style>{style}</style>
</head>
{tag("body", lines(header, tag("main", lines(*parts)), tag("footer", footer)))}
</html>
"""


def _grouped(views: list[ProcessView], context: CheckContext) -> list[ProcessView]:
    """Group a large graph by the manifest's packages, or else by the libraries' recipes."""
    owners = context.input_rules.third_party(context.installation)

    def package_of(module: Module) -> str | None:
        package = owners.get(module.path) or module.library
        return package.name if package else None

    return by_package(views, package_of) if len(all_nodes(views)) > _MOST_UNGROUPED else views


def _aside(text: str) -> Markup:
    return tag("p", prose(text), class_="aside")


def _terms(pairs: Iterable[tuple[str, str]]) -> Markup:
    return tag("dl", *(joined(tag("dt", term), tag("dd", value)) for term, value in pairs))


def _requirements(report: Report) -> Iterator[Markup]:
    yield _terms(requirement_lines(report))
    if report.recipes:
        used = ", ".join(f"{recipe.name} (`{recipe.folder}`)" for recipe in report.recipes)
        yield _aside(f"Local recipes used: {used}.")


def _findings(report: Report) -> Iterator[Markup]:
    yield lines(*map(_finding, report.findings)) or _aside("Nothing was found.")


def _finding(finding: Finding) -> Markup:
    chain = " → ".join([*finding.chain, finding.library])
    terms = [
        *([("chain", tag("code", chain))] if finding.module else []),
        *(("note", prose(note)) for note in finding.notes),
        ("help", prose(finding.help)),
    ]
    details = [tag("span", line) for line in finding.details]
    kind = f"{finding.severity}[{finding.code}]{' (allowed)' if finding.allowed else ''}"
    return tag(
        "article",
        tag("p", kind, class_="kind"),
        tag("h3", prose(finding.message)),
        tag("pre", lines(*details)) if details else None,
        _terms(terms),
        class_=finding.severity,
    )


def _graph(views: Sequence[ProcessView], drawing: Drawing | None, owner: str) -> Iterator[Markup]:
    if drawing is None:
        yield _aside("Nothing is loaded.")
        return
    yield tag("div", drawing.svg, class_="graph scroll", tabindex=0)
    used = {load.kind for view in views for load in view.loads}
    keys = (
        tag("li", tag("svg", tag("path", d="M0 5h32"), class_=f"load {kind}"), words)
        for kind, words in KINDS.items()
        if kind in used
    )
    yield tag("ul", *keys, class_="legend")
    remarks = [f"The libraries of {owner} are left out."]
    if drawing.has_packages:
        remarks.append("A name in bold is a package, and stands for several files.")
    if drawing.libraries_left_out:
        more = count(drawing.libraries_left_out, "more library is", "more libraries are")
        remarks.append(f"Those at fault and the largest are drawn; {more} in the list.")
    if drawing.loads_left_out:
        more = count(drawing.loads_left_out, "more load")
        remarks.append(f"The list also has {more} of libraries that are reached another way.")
    yield _aside(" ".join(remarks))
    rows = (
        joined(row.indent, tag("span", row.label, class_=row.severity))
        for row in outline(views, BOXES)
    )
    listing = tag("pre", lines(*rows), class_="scroll", tabindex=0)
    yield tag("details", tag("summary", "Every load, as a list"), listing)


class _Coverage(NamedTuple):
    """The GPU code of one module."""

    path: str
    code: GpuCode | None
    remark: str | None
    """Why a gap in it may do no harm."""

    def on(self, gpu: str) -> str:
        """`cubin`, `ptx`, `none` or `unknown`."""
        return "unknown" if self.code is None else runs_as(self.code, gpu) or "none"


def _gpu_columns(context: CheckContext) -> dict[str, tuple[str, ...]]:
    """The generations, and the GPUs of `--gpu` that belong to none."""
    others = tuple(gpu for gpu in context.target.gpus if generation_of(gpu) is None)
    return generations() | ({"Other": others} if others else {})


def _coverages(context: CheckContext) -> Iterator[_Coverage]:
    for process, modules, _ in kernels_of(context):
        for module in modules:
            assert module.binary
            edge = process.via[module]
            remark = None
            if process.role == Role.STRAY:
                remark = "no program loads it"
            elif edge and edge.need.rule and edge.need.rule.one_of:
                remark = f"one of {edge.need.rule.one_of} is picked"
            elif process.is_optional(module):
                remark = "optional"
            yield _Coverage(module.path, module.binary.gpu, remark)


def _overall_support(needs: Requirements, gpu: str) -> str:
    """Say how a GPU is supported by all the modules that must run."""
    if needs.gpus is None:
        return "unknown"
    return "ptx" if gpu in needs.gpus_through_ptx else "cubin" if gpu in needs.gpus else "none"


def _gpus(context: CheckContext, report: Report) -> Iterator[Markup]:
    modules = sorted(_coverages(context), key=lambda item: (item.remark is not None, item.path))
    if not modules:
        yield _aside("No module holds GPU code.")
        return
    columns = _gpu_columns(context)

    def row(heading: Markup, support: Callable[[str], str]) -> Markup:
        cells = (_gpu_cell({gpu: support(gpu) for gpu in gpus}) for gpus in columns.values())
        return tag("tr", tag("th", heading, scope="row"), *cells)

    names = (tag("th", n, tag("small", " ".join(gpus)), scope="col") for n, gpus in columns.items())
    total = row(joined("All that must run"), partial(_overall_support, report.requirements))
    table = tag(
        "table",
        tag("thead", tag("tr", tag("th", "Module", scope="col"), *names)),
        tag("tbody", lines(*(row(_gpu_module(item), item.on) for item in modules))),
        tag("tfoot", total) if report.requirements.uses_driver else None,
    )
    yield tag("div", table, class_="scroll", tabindex=0)
    yield _aside(
        "cubin: compiled code runs as it is. PTX: the driver compiles it at first use. "
        "none: no code runs there. unknown: the code cannot be read."
    )


def _gpu_module(module: _Coverage) -> Markup:
    targets = {"cubins": module.code.sass, "PTX": module.code.ptx} if module.code else {}
    words = [f"{name} {' '.join(numbers)}" for name, numbers in targets.items() if numbers]
    return joined(
        tag("code", module.path), tag("small", "; ".join(filter(None, [module.remark, *words])))
    )


def _gpu_cell(support: dict[str, str]) -> Markup:
    """One word for a generation, or one for each of its GPUs where they differ."""
    ways = set(support.values())
    parts = {f"{gpu}: ": way for gpu, way in support.items()} if len(ways) > 1 else {"": ways.pop()}
    words = (tag("span", gpu, way.replace("ptx", "PTX"), class_=way) for gpu, way in parts.items())
    return tag("td", lines(*words))


def _licences(report: Report) -> Iterator[Markup]:
    rows = []
    for licence, packages in by_licence(report).items():
        strength = packages[0].copyleft
        mark = None if strength in ("none", None) else tag("small", f"{strength} copyleft")
        names = dict.fromkeys(f"{p.name} {p.version or ''}".strip() for p in packages)
        rows.append(joined(tag("dt", licence, mark and " ", mark), tag("dd", ", ".join(names))))
    if not rows:
        yield _aside("No third-party package is recorded. Only a bundle's manifest lists them.")
        return
    yield tag("dl", *rows, class_="licences")
    yield _aside(
        "Weak copyleft covers the library's own code. Strong copyleft also covers the program "
        "that uses it. The texts are in `licenses/`."
    )


def _sizes(context: CheckContext) -> Iterator[Markup]:
    sizes = {path: context.tree.entries[path].size for path in context.shipped()}
    total, largest = sum(sizes.values()), max(sizes.values(), default=0)

    def row(path: str) -> Markup:
        bar = tag("rect", width=f"{sizes[path] / (largest or 1):.1%}", height="100%", rx=2)
        origin = context.installation.origins.get(path)
        return tag(
            "tr",
            tag("th", tag("code", path), origin and tag("small", origin), scope="row"),
            tag("td", byte_size(sizes[path])),
            tag("td", f"{sizes[path] / total:.0%}" if sizes[path] * 100 > total else "≤1%"),
            tag("td", tag("svg", bar, aria_hidden="true")),
        )

    rows = [row(path) for path in sorted(sizes, key=lambda path: -sizes[path])]
    yield tag("p", tag("strong", byte_size(total)), f" in {count(len(sizes), 'file')}, unpacked.")
    yield tag("table", lines(*rows[:_LARGEST_FILES]))
    if rest := rows[_LARGEST_FILES:]:
        small = byte_size(sum(sorted(sizes.values())[: len(rest)]))
        summary = tag("summary", f"{count(len(rest), 'smaller file')}, {small}")
        yield tag("details", summary, tag("table", lines(*rest)))


def _unchecked(report: Report) -> Iterator[Markup]:
    modules: dict[str, list[str]] = {}
    for item in report.unchecked:
        modules.setdefault(item.reason, []).append(item.module)
    items = (
        tag("li", lines(*(tag("code", path) for path in paths)), tag("p", prose(reason)))
        for reason, paths in modules.items()
    )
    yield (
        tag("ul", *items) if modules else _aside("The check met nothing that it could not follow.")
    )
