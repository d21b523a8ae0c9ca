"""Looking into a running kernel. That issues no instruction, so it changes no value, finding or time."""
