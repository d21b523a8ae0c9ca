"""The high-level API, written in basic calls so that it is checked and timed like any kernel."""
