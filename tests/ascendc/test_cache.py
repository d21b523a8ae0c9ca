"""Builds are kept by content, within a limit."""

import os

from npusim.ascendc import cache


def test_a_file_is_made_once_and_the_least_recently_used_go(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "MOST_BYTES", 25)
    made = []

    def get(key):
        return cache.cached(".o", key, lambda path: path.write_bytes(bytes(10)), lambda: made.append(key))

    for path in map(get, "ab"):
        os.utime(path, (0, 0))
    get("a"), get("c"), get("a"), get("b")
    assert made == ["a", "b", "c", "b"]
