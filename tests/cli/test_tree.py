import json
import struct
from pathlib import Path

import pytest

from lab.cli import nativepkg, nativepkg_process
from lab.pe import dll, exe
from lab.tools import call

ODD = ['q"uote.dll', "<b>&amp;.dll", "back\\N.dll", "new\nline.dll", "\x1b[31m.dll", "é中😀.dll"]
SHOWN = [*ODD[:3], "new\\nline.dll", "\\x1b[31m.dll", ODD[5], "raw\\udcff.dll"]


@pytest.fixture
def app():
    exe("app/app.exe", imports={"a.dll": ["f"], "B.DLL": ["f"]}, delay={"late.dll": ["f"]})
    dll("app/a.dll", exports=["f"], imports={"b.dll": ["f"]})
    dll("app/b.dll", exports=["f"], imports={"a.dll": ["f"], "gone.dll": ["f"]})
    dll("app/late.dll", forwards={"f": "real.g"})
    dll("app/real.dll", exports=["g"])
    return "app"


@pytest.fixture
def odd():
    slots = [f"slot{number}-{'x' * 12}.dll" for number in range(len(SHOWN))]
    path = exe("odd.exe", imports={slot: ["f"] for slot in slots})
    data = path.read_bytes()
    for slot, name in zip(slots, [*map(str.encode, ODD), b"raw\xff.dll"], strict=True):
        data = data.replace(slot.encode(), name.ljust(len(slot), b"\0"))
    path.write_bytes(data)
    return path


def tree(*args):
    result = nativepkg("tree", *args)
    assert (result.status, result.stderr) == (0, "")
    return result.stdout.splitlines()


def test_kinds_cycles_and_repeats_are_marked(app):
    assert tree(app) == [
        "app.exe (program)",
        "├── a.dll",
        "│   └── b.dll",
        "│       ├── a.dll (cycle)",
        "│       └── gone.dll (missing)",
        "├── b.dll (see above)",
        "└── late.dll (delay load)",
        "    └── real.dll (forwarder)",
    ]


def test_system_libraries_are_shown_on_request(app):
    assert "├── kernel32.dll (part of Windows)" in tree(app, "--system")


def test_the_missing_view_keeps_only_the_way_to_a_fault(app):
    assert tree(app, "--missing")[-2:] == [
        "│       └── gone.dll (missing)",
        "└── b.dll (see above)",
    ]
    dll("app/gone.dll", exports=["f"])
    assert tree(app, "--missing") == ["nothing is missing"]


def test_each_way_to_fail_has_its_words():
    exe("app/app.exe", imports={f"{name}.dll": ["f"] for name in "abc"})
    dll("app/a.dll", exports=["g"])
    dll("app/b.dll", exports=["f"], machine="x86")
    Path("app/c.dll").write_text("<html>")
    assert tree("app", "--missing")[1:] == [
        "├── a.dll (lacks 1 symbol)",
        "├── b.dll (wrong machine)",
        "└── c.dll (damaged)",
    ]


def test_an_optional_load_is_marked():
    exe("app/app.exe", imports={"onnxruntime.dll": ["f"]})
    dll("app/onnxruntime.dll", exports=["f", "OrtSessionOptionsAppendExecutionProvider_Tensorrt"])
    dll("app/onnxruntime_providers_tensorrt.dll", imports={"nvinfer_10.dll": ["f"]})
    assert any(line.endswith("nvinfer_10.dll (optional, missing)") for line in tree("app"))


def test_a_library_is_unfolded_again_only_where_its_loads_differ():
    for name in ("one", "two"):
        exe(f"app/{name}.exe", imports={"a.dll": ["f"]})
    dll("app/a.dll", exports=["f"], imports={"b.dll": ["f"]})
    dll("app/b.dll", exports=["f"], imports={"python311.dll": ["f"]})
    dll("app/z.pyd", imports={"a.dll": ["f"]})
    lines = tree("app")
    assert lines[3] == "        └── python311.dll (missing)"
    assert lines[5:7] == ["two.exe (program)", "└── a.dll (see above)"]
    assert lines[-1] == "        └── python311.dll (from Python)"


def test_json_lists_each_load(app):
    answer = nativepkg("tree", app, "--json").json
    (root,) = answer["roots"]
    assert (answer["schema"], root["name"], root["role"]) == (1, "app.exe", "program")
    loads = {
        (one["importer"], one["library"]): (one["kind"], one["fault"]) for one in root["loads"]
    }
    assert len(loads) == 7
    assert loads["b.dll", "gone.dll"] == ("import", "missing")
    assert loads["late.dll", "real.dll"] == ("forward", None)
    assert {"name": "gone.dll", "place": "missing", "size": None} in answer["libraries"]


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_a_narrow_encoding_gets_ascii(app, encoding):
    result = nativepkg_process("tree", app, env={"PYTHONIOENCODING": encoding})
    assert result.stdout.splitlines()[1:3] == ["|-- a.dll", "|   `-- b.dll"]


@pytest.mark.lengthy
def test_a_chain_of_2000_libraries():
    link = dll("link.dll", exports=["f"], imports={"dNEXT.dll": ["f"]}).read_bytes()
    exe("app/app.exe", imports={"d0000.dll": ["f"]})
    for number in range(2000):
        Path(f"app/d{number:04}.dll").write_bytes(link.replace(b"dNEXT", b"d%04d" % (number + 1)))
    lines = tree("app", "--missing")
    assert len(lines) == 2002
    assert lines[-1].endswith("[depth 2001] d2000.dll (missing)")
    assert max(map(len, lines)) < 140
    assert len(nativepkg("tree", "app", "--json").json["roots"][0]["loads"]) == 2001
    (library,) = nativepkg("why", "app", "d2000", "--json").json["libraries"]
    assert len(library["chains"][0]["loads"]) == 2001
    assert nativepkg("check", "app", "--html", "page.html").status == 1
    assert "1,994 more libraries" in Path("page.html").read_text("utf-8")


def test_odd_names_stay_on_their_line(odd):
    assert sorted(line[4:] for line in tree(odd)[1:]) == sorted(f"{n} (missing)" for n in SHOWN)


def rendered(lines):
    Path("graph.dot").write_text("\n".join(lines), "ascii")
    return json.loads(call("dot", "-Tjson", "graph.dot"))


def test_graphviz_reads_the_graph(app):
    assert tree(app, "--dot") == tree(app, "--format", "dot")
    graph = rendered(tree(app, "--dot"))
    names = [node["name"] for node in graph["objects"]]
    edges = {(names[edge["tail"]], names[edge["head"]]): edge for edge in graph["edges"]}
    assert len(edges) == 7
    assert edges["app.exe", "late.dll"]["label"] == "delay load"
    assert edges["b.dll", "gone.dll"]["color"] == "red"


def test_graphviz_draws_odd_names_as_they_are(odd):
    nodes = rendered(tree(odd, "--dot"))["objects"]
    drawn = [next(step["text"] for step in node["_ldraw_"] if "text" in step) for node in nodes]
    assert sorted(drawn[1:]) == sorted(name.replace("😀", "\\U0001f600") for name in SHOWN)


def test_a_damaged_root_is_shown():
    Path("app.exe").write_bytes(struct.pack("2s62x", b"MZ"))
    assert tree("app.exe", "--missing") == ["app.exe (program, damaged)"]


def test_a_path_that_does_not_exist():
    result = nativepkg("tree", "nowhere")
    assert (result.status, result.stdout) == (2, "")
    assert "`nowhere` does not exist" in result.stderr
