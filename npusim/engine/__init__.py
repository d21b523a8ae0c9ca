"""Executes records. A *driver* walks the operands of each, and *lane routines* do the arithmetic."""
