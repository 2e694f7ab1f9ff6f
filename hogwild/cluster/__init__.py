"""Running on a Ray cluster. Ray is an extra, so it is imported only once it is known to be needed."""
