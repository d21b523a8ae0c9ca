"""Operator folders: the tiling function of op_host, then the kernel of op_kernel for the key that it chooses."""
