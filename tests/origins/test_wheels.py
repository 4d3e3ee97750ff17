import base64
import hashlib

import pytest

from nativepkg.origins.finder import Origins


@pytest.fixture
def install(write):
    def install(site, name, files, metadata="", version="1.0"):
        info = f"{name}-{version}.dist-info"
        header = f"Metadata-Version: 2.4\nName: {name}\nVersion: {version}\n"
        files = {path.replace("INFO", info): data for path, data in files.items()}
        files[f"{info}/METADATA"] = header + metadata
        record = ""
        for path, data in files.items():
            digest = base64.urlsafe_b64encode(hashlib.sha256(str(data).encode()).digest())
            record += f'"{path}",sha256={digest.decode().rstrip("=")},0\r\n'
        write(site, {f"{info}/RECORD": record})
        return write(site, files)

    return install


def test_a_wheel_is_described_by_its_metadata(install):
    metadata = (
        "License-Expression: MIT\nProject-URL: Homepage, https://example.org\n"
        "Requires-Dist: Other_One>=1\nRequires-Dist: test; extra == 'x'\nRequires-Dist: !\n"
        "License-File: TERMS\nLicense-File: ../../secret\n"
    )
    files = {"a/x,y.dll": "", "INFO/TERMS": "", "INFO/licenses/d/COPYING": "", "a/NOTICE": ""}
    site = install("site", "My_Lib", files | {"a/license.py": ""}, metadata, "1.0+cpu")
    package = Origins().package_of(site / "a/x,y.dll")
    assert (package.purl, package.licence) == ("pkg:pypi/my-lib@1.0%2Bcpu", "MIT")
    assert (package.homepage, package.depends) == ("https://example.org", ("other-one",))
    assert set(package.licence_texts()) == {"TERMS", "d/COPYING", "a/NOTICE"}


@pytest.mark.parametrize(
    ("metadata", "licence"),
    [
        ("", None),
        ("License: apache-2.0\n", "Apache-2.0"),
        ("License: Copyright\n  me\nClassifier: License :: OSI Approved :: MIT License\n", "MIT"),
        ("Classifier: License :: OSI Approved :: BSD License\n", "BSD License"),
        ("License: 3-clause BSD\nClassifier: License :: BSD License\n", "BSD-3-Clause"),
        ("License: BSD\nClassifier: License :: MIT License\n", "BSD AND MIT"),
        ("License: see LICENSE\nClassifier: License :: MIT License\n", "MIT"),
    ],
)
def test_licence(install, metadata, licence):
    assert Origins().package_of(install("s", "a", {"f": ""}, metadata) / "f").licence == licence


@pytest.mark.parametrize(
    ("site", "program"),
    [
        ("Lib/site-packages", "../../Scripts/a.exe"),
        ("lib/python3.13/site-packages", "../../../bin/a"),
    ],
)
def test_a_venv_owns_its_programs(install, tmp_path, site, program):
    site = install(f"venv/{site}", "a", {program: ""})
    origins = Origins()
    assert origins.package_of(site / program).name == "a"
    assert [found.prefix for found in origins.environments_at(tmp_path / "venv")] == [site]
    assert origins.environments_of(tmp_path / "venv/mine.exe") == []


def test_pip_target_moves_programs_and_keeps_old_records(install, write):
    install("target", "a", {"f": "old"}, version="1.0")
    site = install("target", "a", {"f": "new"}, version="2.0")
    write(site, {"b-1.dist-info/RECORD": "../../bin/b,,\n", "bin/b": ""})
    assert Origins().package_of(site / "f").purl == "pkg:pypi/a@2.0"
    assert Origins().package_of(site / "bin/b").purl == "pkg:pypi/b@1"


def test_required_packages_are_searched_first(install):
    install("site", "a", {"a/x.dll": "", "a/y.pyd": "", "a/so/libx.so.1": ""})
    install("site", "b", {"b/lib/x.dll": ""})
    site = install("site", "c", {"c/c.exe": "", "c.libs/z.dll": ""}, "Requires-Dist: b\n")
    environment, importer = Origins().installed_by(site / "c/c.exe")
    assert environment.library_folders("windows", importer) == ["c.libs", "b/lib", "a"]
    assert environment.library_folders("linux") == ["a/so"]


def test_in_conda_a_python_package_belongs_to_whoever_installed_it(install, conda):
    site = install("env/Lib/site-packages", "a", {"a.pyd": ""})
    install(site, "b", {"b.pyd": ""})
    listed = ["a.pyd", "a-1.0.dist-info/METADATA", "b.pyd", "b-0.1.dist-info/METADATA"]
    conda(
        "both",
        {},
        paths_data={"paths": [{"_path": f"Lib/site-packages/{f}"} for f in listed]},
    )
    origins = Origins()
    assert [found.manager for found in origins.environments_of(site / "a.pyd")] == ["pypi", "conda"]
    assert origins.package_of(site / "a.pyd").manager == "conda"
    assert origins.package_of(site / "b.pyd").manager == "pypi"


def test_a_vendored_library_is_not_under_the_wheels_licence(install):
    source = hashlib.sha256(b"/usr/lib64/libk5crypto.so.3").hexdigest()
    components = [
        {
            "name": "krb5-libs",
            "version": "1",
            "purl": "pkg:rpm/x/krb5-libs@1",
            "bom-ref": f"#{source}",
        },
        {"name": "FriBiDi", "licenses": [{"license": {"id": "LGPL-2.1-or-later"}}]},
    ]
    names = ["libk5crypto-0123abcd.so.3", "libfribidi-0123abcd.so.0", f"x264-{'a' * 32}.dll"]
    files = {f"a.libs/{name}": "" for name in names}
    files |= {"a/own.so": "", "INFO/sboms/a.json": {"components": components}}
    site, origins = install("site", "a", files, "License: MIT\n"), Origins()
    found = [origins.package_of(site / "a.libs" / name) for name in names]
    assert [(one.name, one.purl, one.licence, one.vendored_in.name) for one in found] == [
        ("krb5-libs", "pkg:rpm/x/krb5-libs@1", None, "a"),
        ("FriBiDi", None, "LGPL-2.1-or-later", "a"),
        ("x264", None, None, "a"),
    ]
    assert origins.package_of(site / "a.libs" / names[0]).vendored_in
    assert not origins.package_of(site / "a/own.so").vendored_in


def test_damaged_records_give_what_can_be_read(write):
    record = b"f,,\n\xff\0\n../\0,,\n" + b"x" * 200_000
    site = write("s", {"a-1.dist-info/RECORD": record, "a-1.dist-info/METADATA": b"\xff", "f": ""})
    package = Origins().package_of(site / "f")
    assert (package.purl, package.licence, package.licence_texts()) == ("pkg:pypi/a@1", None, {})
