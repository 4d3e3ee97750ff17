"""A CycloneDX 1.6 bill of materials for a bundle.

It is written as plain JSON and validated against the schema in the tests. CycloneDX's own library
takes 0.1 s to import and 1.3 s for 2,000 files, which is more than a whole bundle from the cache.
"""

import hashlib
import json
import uuid
from dataclasses import replace
from pathlib import Path
from typing import Any

from nativepkg import __version__
from nativepkg.bundle.contents import FileKind
from nativepkg.bundle.output.writing import BundleFiles, OutputFolder
from nativepkg.origins.licences import spdx_expression
from nativepkg.recipe.catalog import Catalog
from nativepkg.recipe.manifest import Component, Manifest, ManifestFile
from nativepkg.recipe.variant import canonical

_Json = dict[str, Any]


def write(release: BundleFiles, output: OutputFolder) -> list[Path]:
    """Write the SBOM beside the archives."""
    project = release.project
    data = sbom(release.manifest, project.catalog, project.application.about.license)
    return [output.staged.write(output.path / f"{release.stem}.cdx.json", data)]


def sbom(manifest: Manifest, catalog: Catalog, license: str = "") -> bytes:
    """Make the SBOM: a component for each package, holding its files. It has no date."""
    libraries: dict[Component, _Json] = {}
    own: list[_Json] = []
    needs: dict[str, list[str]] = {}
    optional = {pack.name for pack in manifest.packs if pack.optional}
    for file in manifest.files:
        if file.package:
            package = replace(file.package, carried_by=None)
            if package not in libraries:
                same_name = sum(other.name == package.name for other in libraries)
                reference = f"library:{package.name}" + (f":{same_name + 1}" if same_name else "")
                libraries[package] = _library(package, reference, manifest, catalog)
            libraries[package]["components"].append(_file(file, optional))
        elif file.kind != FileKind.LICENCE:
            own.append(_file(file, optional))
        if file.needed_by:
            needs.setdefault(f"file:{file.needed_by}", []).append(f"file:{file.path}")
    shipped = sorted(libraries.values(), key=lambda library: library["bom-ref"])
    for library in shipped:
        if all("scope" in file for file in library["components"]):
            library["scope"] = "optional"
    root = {
        "type": "application",
        "bom-ref": "bundle",
        "name": manifest.name,
        "version": manifest.version,
    }
    needs["bundle"] = [component["bom-ref"] for component in (*shipped, *own)]
    tool = {"type": "application", "name": "nativepkg", "version": __version__}
    serial = uuid.UUID(bytes=hashlib.sha256(manifest.to_bytes()).digest()[:16], version=5)
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": serial.urn,
        "version": 1,
        "metadata": {"tools": {"components": [tool]}, "component": root | _licences(license)},
        "components": [*shipped, *own],
        "dependencies": [{"ref": ref, "dependsOn": refs} for ref, refs in sorted(needs.items())],
    }
    return json.dumps(document, indent=1).encode() + b"\n"


def _library(package: Component, reference: str, manifest: Manifest, catalog: Catalog) -> _Json:
    recipe = catalog.libraries.get(package.name)
    archives = [
        {"name": "nativepkg:archive", "value": f"{file.name} sha256:{file.sha256}"}
        for pin in manifest.packages
        for file in pin.files
        if (pin.name, pin.version) == (package.name, package.version)
        or canonical(file.name).startswith(canonical(f"{package.name}-{package.version}-"))
    ]
    optional = {
        "version": package.version,
        "purl": package.purl,
        "description": recipe and recipe.about.summary,
        "properties": archives,
    }
    return (
        {"type": "library", "bom-ref": reference, "name": package.name, "components": []}
        | _licences(package.license or "")
        | {key: value for key, value in optional.items() if value}
    )


def _file(file: ManifestFile, optional: set[str]) -> _Json:
    hashes = [{"alg": "SHA-256", "content": file.sha256}]
    made = {"type": "file", "bom-ref": f"file:{file.path}", "name": file.path, "hashes": hashes}
    pack = {"properties": [{"name": "nativepkg:pack", "value": file.pack}]} if file.pack else {}
    return made | pack | ({"scope": "optional"} if file.pack in optional else {})


def _licences(text: str) -> _Json:
    if spdx_expression(text):
        return {"licenses": [{"expression": text}]}
    return {"licenses": [{"license": {"name": text}}]} if text else {}
