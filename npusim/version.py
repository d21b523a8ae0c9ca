"""The release. It has a file of its own because compiled code is cached under the text of all that it imports."""

__version__ = "0.3.1"
