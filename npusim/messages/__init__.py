"""The words of findings and fixes, spelt in the language of the kernel."""
