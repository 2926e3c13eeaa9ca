"""Each of two processes runs `python -m support.two_ranks RANK FILE`, and prints what it found."""

import json
import sys
from datetime import timedelta

import torch
from torch import distributed, nn
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

import beoskit as bk
from support.any_model import X, Y, mlp, mse

SHARDS = [[slice(0, 2), slice(2, 5), slice(5, 9)], [slice(9, 12)]]


def loss(model, batch):
    return mse(model(batch[0].to(next(model.parameters()).dtype)), batch[1])


def objective(model, shards, **options):
    batches = [(X[rows], Y[rows]) for rows in shards]
    return bk.Objective(model, batches, weight=lambda b: len(b[1]), **{"loss": loss} | options)


def measurements(stated):
    flow = bk.central_flow(stated, lr=0.3, steps=1)
    return {
        "sharpness": bk.sharpness(stated).value,
        "critical": bk.critical_sharpness(stated).value,
        "trace": bk.estimate_trace(bk.Hessian(stated), probes=8).value,
        "flow": flow.history.loss[1],
    }


def refusal(call):
    try:
        call()
    except bk.InputError as error:
        return str(error)
    return None


def trained(rank, dtype, *, is_watched):
    model = DistributedDataParallel(mlp(nn.BatchNorm1d(4), nn.Dropout()).to(dtype))
    optimizer, group = torch.optim.SGD(model.parameters(), lr=0.1), distributed.group.WORLD
    torch.manual_seed(rank)
    stated = objective(model, SHARDS[rank], group=group)
    monitor = is_watched and bk.SharpnessMonitor(stated, optimizer=optimizer, every=1)
    for _ in range(3):
        optimizer.zero_grad()
        loss(model, (X[rank::2], Y[rank::2].to(dtype))).backward()
        optimizer.step()
        if monitor:
            monitor.step()
    return [part.tolist() for part in model.state_dict().values()]


def main(rank):
    group, model = distributed.group.WORLD, DistributedDataParallel(mlp())

    def shared(model=model, shards=SHARDS, **options):
        return objective(model, shards[rank], group=group, **options)

    def failing(model, batch):
        return loss(model, batch) if rank == 0 else batch[5]

    other = mlp()
    other[0].bias.data += rank
    lone = objective(model, SHARDS[rank])
    return {
        "uneven": measurements(shared()),
        "empty": measurements(shared(shards=[[], [*SHARDS[0], *SHARDS[1]]])),
        "batch": bk.batch_sharpness(shared(shards=[SHARDS[0][:1], SHARDS[1]])).value,
        "no group": [
            refusal(lambda: bk.sharpness(lone)) if rank == 0 else "distributed",
            refusal(lambda: bk.sharpness(model, X, Y)),
            refusal(lambda: bk.train(model, X, Y, lr=0.1, steps=1)),
            refusal(
                lambda: bk.sharpness(
                    objective(model.module, SHARDS[rank], loss=lambda _, b: loss(model, b))
                )
            ),
        ],
        "one fails": refusal(lambda: bk.sharpness(shared(loss=failing))),
        "weights": refusal(lambda: bk.sharpness(shared(other))),
        "seeds": refusal(lambda: bk.sharpness(shared(), seed=rank)),
        "sharded": refusal(lambda: bk.sharpness(shared(fully_shard(mlp())))),
        "unharmed": [
            trained(rank, dtype, is_watched=True) == trained(rank, dtype, is_watched=False)
            for dtype in (torch.float32, torch.bfloat16)
        ],
    }


if __name__ == "__main__":
    options = {"rank": int(sys.argv[1]), "world_size": 2, "timeout": timedelta(seconds=60)}
    distributed.init_process_group("gloo", f"file://{sys.argv[2]}", **options)
    print(json.dumps(main(options["rank"])))
    distributed.destroy_process_group()
