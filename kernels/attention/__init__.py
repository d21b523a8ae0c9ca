"""Flash attention and its variants.

On the chip: kernel.py, then cube.py, softmax.py and output.py, with the parts in sources.py, scores.py, visibility.py.
On the host: a front end (flash.py, fusion.py, xqa.py, qd8.py) states a Problem; tiling.py and schedule.py cut it up;
launch.py starts the kernel.
"""
