import pytest

from nativepkg.origins.finder import Origins

SHELL, BATCH = "etc/conda/activate.d/a.sh", "etc/conda/activate.d/a.bat"


@pytest.fixture
def activate(conda):
    def activate(files, os):
        (environment, *_) = Origins().environments_at(conda("a", files | {"share/a/data": ""}))
        return environment.activation(environment.packages["a"], os)

    return activate


@pytest.mark.parametrize(
    ("script", "variables"),
    [
        ('export A="$CONDA_PREFIX/a b" # note\nB=local', {"A": "{prefix}/a b"}),
        ("export \"A=${CONDA_PREFIX}/x\"; B='$x'; export B", {"A": "{prefix}/x", "B": "$x"}),
        ('export A_CONDA_BACKUP="${A:-}" _OLD=1 PATH="$CONDA_PREFIX/x:$PATH"', {}),
        ('export A="$CONDA_PREFIX/x:$A"', {"A": "{prefix}/x"}),
        ('export A="$CONDA_PREFIX/x${A:+:$A}" B=${B:-on}', {"A": "{prefix}/x", "B": "on"}),
        (
            'if [ -f "$CONDA_PREFIX/share/a" ]; then export A=1\n'
            'elif [[ -d $CONDA_PREFIX/share/a && -z "$A" ]]\nthen\n export A=2\n'
            "else export A=3; fi",
            {"A": "2"},
        ),
        ('export A=$CONDA_PREFIX/no\n[ ! -d "$A" ] && unset A', {}),
        ('if [ -n "${PS1-}" ]; then source "$(other)"; fi; export A=1', {"A": "1"}),
        ('for p in x y; do A="$A$p"; done; export A="${A#x}"', {"A": "y"}),
        ("f() {\n if x; then { export B=$(y); }; fi\n}\nexport A=1", {"A": "1"}),
        ("export A=1; return 0; export B=1", {"A": "1"}),
    ],
)
def test_shell(activate, script, variables):
    assert activate({SHELL: script, BATCH: "set WRONG=1"}, "linux") == (variables, [])


@pytest.mark.parametrize(
    ("script", "variables"),
    [
        ('@echo off\r\n:: note\r\n@set "A=%conda_prefix%\\x\\y"', {"A": "{prefix}/x/y"}),
        ('@if defined A (\n set "_CONDA_SET_A=%A%"\n set B=1\n)\nset A=2', {"A": "2"}),
        ('if "%A%"=="" (\n set A=1\n) else (\n set A=2\n)', {"A": "1"}),
        (
            'if exist "%CONDA_PREFIX%\\no" (\n set A=1\n'
            ") else if exist %CONDA_PREFIX%\\share\\a (\n set A=2\n) else (\n set A=3\n)",
            {"A": "2"},
        ),
        ("if defined X (\n if defined Y (\n set A=1\n ) else (\n set A=2\n )\n)", {}),
        ('set A=%CONDA_PREFIX%\\no\nif not exist "%A%" set "A="', {}),
        ("set Path=x;%PATH%\nset A=%CONDA_PREFIX%;%A%", {"A": "{prefix}"}),
    ],
)
def test_batch(activate, script, variables):
    assert activate({BATCH: script, SHELL: "export WRONG=1"}, "windows") == (variables, [])


@pytest.mark.parametrize(
    ("name", "script"),
    [
        (SHELL, "export A=$(uname)"),
        (SHELL, 'export A="`uname`"'),
        (SHELL, "export A=$HOME/x"),
        (SHELL, "export A=~/x"),
        (SHELL, "f() {\nexport A=1\n}\nf"),
        (SHELL, ". other.sh"),
        (SHELL, "if true; then export A=1"),
        (SHELL, 'export A="open'),
        (SHELL, "while true; do :; done; export A=1"),
        (SHELL, "B=x; while true; do B=$B$B; done; export B"),
        (SHELL, "set -ea; A=$(uname)"),
        (SHELL, 'eval "$(tool --env)"'),
        (SHELL, "if [ -d /opt/x ]; then export A=1; fi"),
        (BATCH, "call other.bat"),
        (BATCH, "set A=%USERPROFILE%\\x"),
        (BATCH, "set A=%~dp0"),
        (BATCH, "for %%i in (x) do set A=%%i"),
        (BATCH, "if defined B (set A=1) else (set A=2)"),
        ("etc/conda/env_vars.d/a.json", "{"),
    ],
)
def test_what_needs_a_run_is_reported_and_not_guessed(activate, name, script):
    assert activate({name: script}, "windows" if name == BATCH else "linux") == ({}, [name])


def test_a_script_that_exports_nothing_need_not_be_understood(activate):
    script = '# no export\nlink() {\n  ln -sf "$1" "$(dirname "$1")/x"\n}\nlink "$CONDA_PREFIX/a"'
    assert activate({SHELL: script}, "linux") == ({}, [])


def test_a_prefix_that_the_installer_wrote_becomes_the_placeholder(activate, tmp_path):
    prefix = tmp_path.resolve() / "env"
    values = {"A": str(prefix / "share" / "a"), "B": f"{prefix}2"}
    found = activate({"etc/conda/env_vars.d/a.json": values}, "linux")
    assert found.variables == {"A": "{prefix}/share/a", "B": f"{prefix}2"}
