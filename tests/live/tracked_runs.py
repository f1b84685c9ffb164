"""Make real runs with W&B and MLflow, offline, in the current folder. Usage: python tracked_runs.py JOB"""

import os
import sys
import time

os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "WANDB_SILENT": "true"}
os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_ALLOW_FILE_STORE": "true", "HF_HUB_OFFLINE": "1"}
os.environ |= {f"WANDB_{kind}_DIR": os.path.abspath("own") for kind in ("CONFIG", "CACHE", "DATA")}  # noqa: PTH100


def settings():
    import wandb

    # The system's monitors look for GPUs and their exporters, which these runs have no use for.
    return wandb.Settings(x_disable_stats=True, x_disable_meta=True, x_disable_machine_info=True, disable_git=True)


def line(t):
    return 1e-3 * (100 - t) / 100


def loops():
    import mlflow
    import wandb

    with wandb.init(name="calls", settings=settings()) as run:
        for t in range(100):
            run.log({"opt": {"lr": line(t)}, "loss": float("nan"), "lr_spread": wandb.Histogram([1, 2, 3])})
            if t % 9 == 0:
                run.log({"val_loss": 1.0})
    with wandb.init(name="sparse", settings=settings()) as run:
        for t in range(0, 100, 5):
            run.log({"lr": line(t)})
    for steps, rate in ((range(60), line), (range(50, 100), lambda t: line(t - 50))):
        with wandb.init(name="restarted", id="again", resume="allow", settings=settings()) as run:
            for t in steps:
                run.log({"lr": rate(t)}, step=t)
        time.sleep(1)  # a launch's folder is named by the second
    for address in ("mlruns", "sqlite:///mlflow.db"):
        client = mlflow.MlflowClient(address)
        experiment = client.create_experiment("own")
        for name, factor in (("good", 1), ("twice", 2), ("gone", 3)):
            run_id = client.create_run(experiment, run_name=name).info.run_id
            for t in range(0, 100, 4):
                client.log_metric(run_id, "train/lr", factor * line(t), step=t)
        client.delete_run(run_id)


def trainer():
    import torch
    import wandb
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

    os.environ |= {"MLFLOW_TRACKING_URI": "sqlite:///mlflow.db", "MLFLOW_FLATTEN_PARAMS": "true"}
    model = GPT2LMHeadModel(GPT2Config(vocab_size=8, n_embd=4, n_layer=1, n_head=1))
    data = [{"input_ids": torch.arange(3), "labels": torch.arange(3)}] * 37
    arguments = TrainingArguments(
        **{"output_dir": "out", "save_strategy": "no", "use_cpu": True, "report_to": ["wandb", "mlflow"]},
        **{"learning_rate": 0.01, "lr_scheduler_type": "cosine_with_min_lr", "lr_scheduler_kwargs": {"min_lr": 1e-3}},
        **{"num_train_epochs": 4.5, "per_device_train_batch_size": 4, "gradient_accumulation_steps": 3},
        **{"warmup_steps": 0.2, "logging_steps": 1},
    )
    with wandb.init(settings=settings()):
        Trainer(model, arguments, train_dataset=data).train()


{"loops": loops, "trainer": trainer}[sys.argv[1]]()
