from hypothesis import HealthCheck, settings

# Seeded, and without deadlines, since a first example may compile.
settings.register_profile("npusim", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("npusim")
