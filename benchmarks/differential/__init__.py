"""Random small kernels, run as Python and as the C++ that pyasc makes of them. benchmarks/fuzz.py is the command."""
