"""Matmul and its tiler. `objects` is what a kernel calls, and `tiler` what a host calls."""
