"""Sweeps of runs, their statistics, and their reports."""
