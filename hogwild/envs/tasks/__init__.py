"""The project's own tasks, and exact values for those that list their transitions."""
