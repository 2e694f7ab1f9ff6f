# A budget for SAC's defaults on HalfCheetah-v5. Applies by itself. Needs the mujoco extra.
algo: sac
env: HalfCheetah-v5
steps: 2_000_000
# The registered threshold of 4,800 is under half of what this reaches.
target_score: null
