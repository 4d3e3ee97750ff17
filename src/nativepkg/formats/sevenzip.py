"""A Windows bundle as a `.7z`, which the installed 7-Zip writes."""

from pathlib import Path

from nativepkg.archive.sevenzip import find_7zip
from nativepkg.bundle.output.writing import BundleFiles, OutputFolder
from nativepkg.util.errors import NativepkgError
from nativepkg.util.files import scratch_folder
from nativepkg.util.tools import run_tool

_LEVELS = {"fast": 1, "default": 5, "best": 9}
_NO_TIMES = ("-mtm=off", "-mta=off", "-mtc=off")
# Left alone, 7-Zip chooses both from the number of cores, and the bytes would depend on that.
_BLOCKS = ("-m0=LZMA2:c=256m", "-mmt=4")


def find_program() -> str:
    """The path of 7-Zip."""
    return find_7zip("`--format 7z`", "use `--format zip`")


def write(release: BundleFiles, output: OutputFolder) -> list[Path]:
    """Write the bundle as a `.7z`."""
    if not release.plan.target.platform.is_windows:
        raise NativepkgError("a 7z is only made for Windows", "use `--format tar.zst`")
    target, temporary = output.path / f"{release.stem}.7z", output.staged.new()
    with scratch_folder() as scratch:
        for file in release.files:
            path = scratch / release.stem / file.path
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as stream:
                stream.writelines(file.verified_chunks(output.cache))
        for path in scratch.rglob("*"):  # 7-Zip stores modes, which the umask would decide.
            path.chmod(0o755 if path.is_dir() or path.suffix.lower() == ".exe" else 0o644)
        output.progress.say(f"compressing {target.name}")
        options = ["-t7z", f"-mx={_LEVELS[release.options.compression]}", *_BLOCKS, *_NO_TIMES]
        command = [find_program(), "a", *options, "-sae", "--", str(temporary.absolute()), "*"]
        result = run_tool(command, cwd=scratch)
    if result.status:
        raise NativepkgError(
            f"7-Zip could not write `{target}`: {result.tail(3)}",
            "check the free space and memory, or use `--format zip`",
        )
    return [output.staged.ready(temporary, target)]
