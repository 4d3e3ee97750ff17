import pytest

from nativepkg.origins.licences import Copyleft, combine, copyleft, recorded_licence

NONE, WEAK, STRONG = Copyleft


@pytest.mark.parametrize(
    ("licence", "strength"),
    [
        (None, NONE),
        ("MIT", NONE),
        ("LicenseRef-Example-Simple", NONE),
        ("GPL-2.0-or-later", STRONG),
        ("AGPL-3.0-only", STRONG),
        ("LGPL-2.1-only", WEAK),
        ("GPL-2.0-only OR FTL", NONE),
        ("GPL-2.0-or-later OR LGPL-3.0-or-later", WEAK),
        ("BSD-3-Clause AND (GPL-2.0-only OR GPL-3.0-only)", STRONG),
        ("MIT OR ISC AND GPL-3.0-only", NONE),
        ("(MIT OR ISC) AND GPL-3.0-only", STRONG),
        ("GPL-3.0-only WITH GCC-exception-3.1", WEAK),
        ("GPL-2.0-only WITH x11vnc-openssl-exception", STRONG),
        ("Apache-2.0 WITH LLVM-exception", NONE),
        ("LPGL-2.1+", WEAK),
        ("GPL", STRONG),
        ("GPLv2 or later", STRONG),
        ("GNU Library or Lesser General Public License (LGPL)", WEAK),
        ("GNU General Public License, version 3", STRONG),
        ("(GPL-2.0-only", STRONG),
        ("(" * 5000 + "GPL", STRONG),
    ],
    ids=lambda value: str(value)[:50],
)
def test_copyleft(licence, strength):
    assert copyleft(licence) is strength


def test_only_an_expression_is_respelled():
    assert recorded_licence("lgpl-2.1-only or mpl-1.1") == "LGPL-2.1-only OR MPL-1.1"
    assert recorded_licence("BSD") == "BSD"
    assert recorded_licence("UNKNOWN") is None


def test_combining_keeps_choices_together_and_repeats_nothing():
    assert (
        combine("AND", ["MIT OR ISC", "Zlib AND 0BSD", "Zlib"]) == "(MIT OR ISC) AND Zlib AND 0BSD"
    )
