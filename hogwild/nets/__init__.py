"""Flat blocks of weights, and the two back ends that compute with them."""
