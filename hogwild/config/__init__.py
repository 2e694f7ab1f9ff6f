"""Typed settings, the files that they come from, and the messages for bad ones."""
