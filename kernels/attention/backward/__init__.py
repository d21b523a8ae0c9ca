"""The gradient of attention.

On the chip: kernel.py, then cube.py, softmax.py and sums.py. Scores are changed and hidden by the forward's own parts.
On the host: schedule.py cuts up the forward's Problem, and launch.py starts the kernel.
"""
