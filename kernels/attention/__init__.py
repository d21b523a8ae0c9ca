"""Flash attention and its variants.

On the chip: kernel.py, then cube.py, softmax.py and output.py, with the options in sources.py, decoding.py,
scores.py, visibility.py and parts.py.
On the host: a front end (flash.py, fusion.py, xqa.py, qd8.py) states a Problem; tiling.py and schedule.py cut it up;
launch.py starts the kernel.
"""
