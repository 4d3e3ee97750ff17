"""Static libraries from a real compiler and archiver."""

import shutil
from pathlib import Path

from lab.tools import cached, call, digest

_DEMANDS = {
    "MT": "MT_StaticRelease",
    "MTd": "MTd_StaticDebug",
    "MD": "MD_DynamicRelease",
    "MDd": "MDd_DynamicDebug",
}


def static_library(path, *runtimes, c=False, flags=(), level=None):
    """One object for each runtime, such as `MD`. C code only names it as a default library."""

    def fill(folder):
        for runtime in runtimes:
            pragma = f'#pragma detect_mismatch("RuntimeLibrary", "{_DEMANDS[runtime]}")\n'
            if level is not None:
                pragma += f'#pragma detect_mismatch("_ITERATOR_DEBUG_LEVEL", "{level}")\n'
            source = folder / f"compiled_with_{runtime}.c"
            source.write_text(f"{'' if c else pragma}int {runtime}(void) {{ return 1; }}\n")
            call(
                "clang-19", "--driver-mode=cl", "/c", f"/{runtime}", *flags, source.name, cwd=folder
            )
        call("lld-link-19", "/lib", "/out:static.lib", *sorted(folder.glob("*.obj")), cwd=folder)

    Path(path).parent.mkdir(parents=True, exist_ok=True)
    made = cached(f"statics/{digest(runtimes, c, flags, level)}", fill)
    return Path(shutil.copyfile(made / "static.lib", path))
