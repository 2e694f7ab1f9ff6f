"""The processes of a run, and the shared memory between them. Nothing here names an algorithm."""
