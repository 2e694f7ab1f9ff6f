"""A callback that feeds MLflow, and stops a run that has stopped improving. It needs `pip install mlflow`.

Afterwards: mlflow ui --backend-store-uri sqlite:///mlflow.db
"""

import mlflow

import hogwild

SETTINGS = {"algo": "ppo", "env": "CartPole-v1", "steps": 300_000, "target_score": None}
PATIENCE = 3  # Lines of metrics with no better mean score.
means = []


def track(kind, data):
    """It runs in this process, so it can use anything that the script has set up."""
    if kind == "metrics":
        mlflow.log_metrics(
            {key: value for key, value in data.items() if type(value) in (int, float)}, data["env_steps"]
        )
        means.append(data["mean_score"] or 0)
        return len(means) - 1 - means.index(max(means)) < PATIENCE  # False stops the run.


if __name__ == "__main__":
    mlflow.set_tracking_uri("sqlite:///mlflow.db")
    with mlflow.start_run():
        mlflow.log_params(SETTINGS)
        result = hogwild.train(callback=track, **SETTINGS)
        mlflow.log_artifact(result.path / "curve.png")
    print(f"{result.summary['status']} after {result.summary['env_steps']:,} steps")
