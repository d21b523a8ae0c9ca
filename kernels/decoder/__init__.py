"""torch_npu's operators for the rest of a decoder layer, each with its gradient: a file has the kernels and the calls.

All work in float32, on the tiles of basic/staging.py.
"""
