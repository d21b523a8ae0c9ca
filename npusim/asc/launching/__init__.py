"""What a launch from Python does before its cores run: `jit`, its options, and what pyasc would make of the kernel."""
