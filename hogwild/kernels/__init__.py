"""Compiled array functions. They work in place, allocate nothing, and trust their callers' shapes."""
