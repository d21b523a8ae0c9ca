"""Looking into a running kernel. A look issues no instruction, so it changes no value, finding or time."""
