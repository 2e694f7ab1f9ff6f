"""The run folder: logs, checkpoints, the summary, and the policies that load from it."""
