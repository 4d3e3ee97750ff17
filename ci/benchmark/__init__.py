"""The benchmark that `ci/bench` runs."""
