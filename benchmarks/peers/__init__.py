"""hogwild against Stable-Baselines3, SBX, RLtools and PFRL, and against what one core can do."""
