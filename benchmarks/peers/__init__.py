"""The work of the speed table, written for other tools that run accelerator kernels on a CPU.

Both modules have `attention(q, k, v)` and `add(x, y)`, from NumPy arrays to a NumPy array. They need the `bench` extra.
"""

TILE = 128  # queries and keys of one step of attention
ADD_TILE = 256
