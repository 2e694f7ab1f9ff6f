"""How many real steps does planning save on Sutton's maze? A study, analysed with pandas: `pip install pandas`."""

import subprocess
import sys
from pathlib import Path

import pandas as pd

STUDY, OUT = Path(__file__).with_suffix(".yaml"), Path("runs/planning-study")

if __name__ == "__main__":
    subprocess.run([sys.executable, "-m", "hogwild", "study", STUDY, "--out", OUT, "--quiet"], check=True)

    runs = pd.read_csv(OUT / "results.csv")  # A row for each run.
    episodes = pd.concat(
        pd.read_csv(OUT / run.folder / "episodes.csv").assign(condition=run.condition, seed=run.seed)
        for run in runs.itertuples()
    )
    episodes["episode"] = episodes.groupby(["condition", "seed"]).cumcount() + 1

    # The first episode is a random walk whatever the condition, since nothing has been rewarded yet.
    later = episodes[episodes.episode > 1].groupby(["condition", "seed"]).length.sum()
    table = later.groupby("condition").agg(["mean", "sem"]).sort_values("mean")
    table["planning updates"] = runs.groupby("condition")["planning.updates"].mean()
    table.to_csv(OUT / "real-steps.csv")
    print(f"\nReal steps in all the episodes after the first:\n{table.round().to_string()}")
