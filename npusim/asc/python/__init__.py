"""What makes Python functions run as kernels: rewriting them, their numbers and sites, and what pyasc makes of them."""
