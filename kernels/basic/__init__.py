"""The everyday operators: elementwise functions, softmax, RMSNorm, transpose and matmul."""
