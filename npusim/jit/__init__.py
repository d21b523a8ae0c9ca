"""How numba code is compiled and cached."""
