"""Evaluation within a run: choosing the policy to save, and scoring it. Only this part knows of the arena."""
