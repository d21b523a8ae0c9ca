"""Executes records. Each is run by a *driver*, which walks its operands, and *lane routines*, which do the arithmetic."""
