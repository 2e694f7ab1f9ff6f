"""The release's number, where any layer can import it."""

__version__ = "0.2.0"
