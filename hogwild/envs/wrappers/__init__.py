"""Wrappers that a run puts on an environment, finds on it, or turns off."""
