"""pyasc's module paths, for the names that it does not export at the top."""
