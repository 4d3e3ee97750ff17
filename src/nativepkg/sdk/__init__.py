"""Working on a project that uses libraries: SDKs, flags, CMake, and its recipe and lock file."""
