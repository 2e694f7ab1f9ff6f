"""Seeing a policy play, in a window or in a video."""
