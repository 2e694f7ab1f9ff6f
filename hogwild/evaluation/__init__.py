"""Evaluation: which task a policy plays, who plays it, and what its scores allow one to claim."""
