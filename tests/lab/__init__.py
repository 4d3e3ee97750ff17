"""The test lab: real binaries, a real loader, real servers and real packages to test against.

| Module     | Gives                                                              |
|------------|--------------------------------------------------------------------|
| `pe`       | stand-in DLLs and programs from a real linker; CUDA fat binaries   |
| `elf`      | stand-in Linux libraries and programs, and folders of them         |
| `root`     | a minimal Debian root, and what its loader says; random ELF graphs |
| `wine`     | running a Windows program as on a machine with no MSVC runtime     |
| `cli`      | running `nativepkg` and reading its findings                       |
| `server`   | a loopback HTTP server with faults; wheels, indexes and channels   |
| `conda`    | reading and unpacking the conda packages that `bundle` writes      |
| `upstream` | real upstream packages, downloaded once (slow tests only)          |
| `vendors`  | PyTorch's and NVIDIA's download sites, laid out for that server    |
| `statics`  | static libraries for each C runtime                                |
| `graphs`   | seeded random DLL graphs                                           |
| `damage`   | seeded mutations of a file's bytes                                 |
| `fuzzing`  | the fuzzer's targets and their seeds                               |
| `faults`   | kills, interrupts and full or read-only disks, at exact moments    |
| `windows`  | Windows Python under Wine, with this project's dependencies        |
| `bridge`   | the Linux host's compilers, for tests that run in that Python      |
| `tools`    | finding external tools, and the cache that all of the above share  |

The cache is `NATIVEPKG_TEST_CACHE`, or else `~/.cache/nativepkg-tests`. It is safe to delete.
"""
