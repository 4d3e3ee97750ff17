"""Libraries that an installed wheel keeps under another name than the one that linkers record."""

from pathlib import Path

from lab import elf
from lab.cli import nativepkg
from lab.discovery import F, linux, shipped, write
from lab.pe import dll, exe


def pip_install(name, library):
    info = f"site/{name}-1.0.dist-info"
    metadata = f"Name: {name}\nVersion: 1.0\nLicense-Expression: MIT\n"
    record = f"{library.relative_to('site').as_posix()},,\n"
    write({f"{info}/METADATA": metadata, f"{info}/RECORD": record})


def app():
    write({"build/CMakeCache.txt": f"CMAKE_PREFIX_PATH:PATH={Path('site').resolve()}\n"})
    return exe("build/app.exe", imports={"sound.dll": ["f"]})


def test_a_dll_ships_under_the_name_that_the_program_imports():
    pip_install("sound", dll("site/sound/libsound_x64.dll", own_name="sound.dll", **F))
    pip_install("arm", dll("site/arm/sound_arm.dll", own_name="sound.dll", machine="arm64", **F))
    assert set(shipped(app())[0]) == {"app.exe", "sound.dll"}


def test_none_of_two_different_libraries_is_taken():
    for name in ("one", "two"):
        pip_install(name, dll(f"site/{name}/{name}.dll", own_name="sound.dll", strings=[name], **F))
    assert "`sound.dll` is missing" in nativepkg("bundle", app()).stdout


def test_a_file_of_no_package_is_not_taken():
    dll("site/sound-old.dll", own_name="sound.dll", **F)
    assert "`sound.dll` is missing" in nativepkg("bundle", app()).stdout


@linux
def test_a_linux_library_ships_under_its_soname():
    library = elf.library("site/sound/libsound_x64.so", soname="libsound.so.1", **F)
    pip_install("sound", library)
    imports = {"libsound.so.1": ["f"]}
    program = elf.program("build/app", imports=imports, runpath=str(library.parent.resolve()))
    assert "lib/libsound.so.1" in shipped(program)[0]
