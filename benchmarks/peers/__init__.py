"""hogwild against Stable-Baselines3, SBX, RLtools and Rejax, and against what one core can do."""
