# A budget for SAC's defaults on Humanoid-v5. Applies by itself. Needs the mujoco extra.
algo: sac
env: Humanoid-v5
steps: 1_500_000
