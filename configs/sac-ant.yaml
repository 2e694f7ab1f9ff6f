# A budget for SAC's defaults on Ant-v5. Applies by itself. Needs the mujoco extra.
algo: sac
env: Ant-v5
steps: 1_000_000
