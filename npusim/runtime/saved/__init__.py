"""A launch as a file: what it holds, how it is recorded, and what is checked before it is replayed."""
