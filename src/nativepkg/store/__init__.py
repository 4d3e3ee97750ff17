"""A library's source to verified files: indexes, downloads and the cache."""
