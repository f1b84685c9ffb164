"""An ordinary training project, for the benchmarks to read. Nothing runs it."""

import argparse
import logging

import torch
import yaml
from data import make_loader
from engine import evaluate, train_one_epoch
from network import Network
from schedules import make_scheduler


def parse_arguments():
    parser = argparse.ArgumentParser()
    parser.add_argument("--config", default="configs/base.yaml")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--accumulation", type=int, default=1)
    parser.add_argument("--schedule", choices=["library", "function"], default="library")
    parser.add_argument("--clip", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--resume")
    parser.add_argument("--output", default="runs/last.pt")
    return parser.parse_args()


def main():
    args = parse_arguments()
    with open(args.config) as file:  # noqa: PTH123
        config = yaml.safe_load(file)
    torch.manual_seed(args.seed)
    loader, held_out = make_loader(config["data"], "train"), make_loader(config["data"], "val")
    model = Network(**config["model"]).cuda()
    optimizer = torch.optim.AdamW(model.parameters(), **config["optimizer"])
    total = args.epochs * (len(loader) // args.accumulation)
    scheduler = make_scheduler(args.schedule, optimizer, total, **config["schedule"])
    first_epoch, best = 0, 0.0
    if args.resume:
        saved = torch.load(args.resume)
        optimizer.load_state_dict(saved["optimizer"])
        first_epoch = saved["epoch"] + 1
    for epoch in range(first_epoch, args.epochs):
        loss = train_one_epoch(model, loader, optimizer, scheduler, args)
        accuracy = evaluate(model, held_out)
        logging.info(f"epoch {epoch}: loss {loss:.3f}, accuracy {accuracy:.3f}")
        if accuracy > best:
            best = accuracy
            torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}, args.output)


if __name__ == "__main__":
    main()
