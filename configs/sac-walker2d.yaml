# A budget for SAC's defaults on Walker2d-v5. Applies by itself. Needs the mujoco extra.
algo: sac
env: Walker2d-v5
steps: 800_000
