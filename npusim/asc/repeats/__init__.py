"""Issues a helper's call, a loop's turns or a whole core without their Python, where an earlier run proves it safe."""
