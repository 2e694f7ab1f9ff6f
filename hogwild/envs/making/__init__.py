"""Finding the user's environment, and making the same one again in any process."""
