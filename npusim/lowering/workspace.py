"""The library's part of a workspace. Builds of C++ are told of it too, so this imports nothing."""

SYSTEM_WORKSPACE = 16 << 20  # the first bytes, which the vendor's library keeps
