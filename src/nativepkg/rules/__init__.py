"""A load graph to findings. Each module is one family of rules; `judge` runs them all."""
