"""What steps a worker's environments: a loop over Gymnasium's, a vector environment, EnvPool or ALE."""
