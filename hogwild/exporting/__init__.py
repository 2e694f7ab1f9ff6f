"""Policies for use outside hogwild: a torch module, and its files."""
