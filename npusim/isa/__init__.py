"""The instruction stream: what a record holds, and which bytes it reads and writes."""
