"""The sanitizer. What it notices leaves it as faults, which are data."""
