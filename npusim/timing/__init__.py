"""Simulated time: a pass over the recorded stream. docs/timing.md describes the model."""
