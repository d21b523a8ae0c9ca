"""The sanitizer, and the wording of its findings."""
