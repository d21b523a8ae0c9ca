"""Issues a helper's call, or the turns of a loop, without running their Python, where an earlier run proves it safe."""
