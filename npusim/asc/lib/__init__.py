"""The host side, under pyasc's module paths."""
