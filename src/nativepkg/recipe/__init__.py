"""TOML to frozen dataclasses: applications, libraries, variants and the lock file."""
