"""Races three libraries to the top eigenvalue of a small GPT-2, in time and in peak memory.

`python benchmarks/language_model.py` prints the table. Each run has a process of its own, and
includes the library's set-up. Every solver stops at a residual of 1e-4 of the eigenvalue.
"""

import json
import re
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

TOL, ROUNDS = 1e-4, 2
SIZES = {"n_layer": 4, "n_embd": 256, "n_head": 4, "n_positions": 32, "vocab_size": 8192}


def case(sizes):
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)).eval()
    tokens = torch.randint(sizes["vocab_size"], (4, 32))
    return model, {"input_ids": tokens, "labels": tokens}


def beoskit(model, batch, _):
    import beoskit as bk

    found = bk.sharpness(bk.Objective(model, [batch]), tol=TOL)
    return found.value, found.products


def eigenthings(model, batch, steps):
    """Its Lanczos has no rule for stopping, so it is told the fewest steps that converge."""
    import hessian_eigenthings as he

    operator = he.HessianOperator(model, [batch], he.hf_lm_loss())
    with sdpa_kernel(SDPBackend.MATH):
        found = he.lanczos(operator, k=1, max_iter=steps, tol=TOL, which="LA", seed=0)
    return found.eigenvalues[0].item() if found.converged.all() else np.nan, steps


class Logits(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, tokens):
        return self.model(tokens).logits[:, :-1].flatten(0, 1)


def curvlinops(model, batch, vectors):
    """SciPy's ARPACK on its operator, as its manual has it, with this many vectors."""
    from curvlinops import HessianLinearOperator
    from scipy.sparse.linalg import LinearOperator, eigsh

    data, products = [(batch["input_ids"], batch["labels"][:, 1:].flatten())], []
    parameters = list(model.parameters())
    inner = HessianLinearOperator(
        Logits(model), nn.CrossEntropyLoss(), parameters, data, check_deterministic=False
    ).to_scipy()
    operator = LinearOperator(inner.shape, lambda v: products.append(0) or inner @ v, dtype="f")
    start = np.random.default_rng(0).standard_normal(inner.shape[0], np.float32)
    with sdpa_kernel(SDPBackend.MATH):
        values, _ = eigsh(operator, 1, which="LA", tol=TOL, v0=start, ncv=vectors)
    return values.item(), len(products)


def peak():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measure(name, setting):
    solve = globals()[name]
    solve(*case(SIZES | {"n_layer": 1, "n_embd": 4, "vocab_size": 9}), setting)  # to load its code
    model, batch = case(SIZES)
    Path("/proc/self/clear_refs").write_text("5")
    before, start = peak(), time.perf_counter()
    value, products = solve(model, batch, setting)
    copies = (peak() - before) / (4 * model.num_parameters())
    return {
        "seconds": time.perf_counter() - start,
        "copies": copies,
        "value": value,
        "products": products,
    }


def run(name, setting):
    command = [sys.executable, __file__, name, str(setting)]
    return json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))


def fewest_steps():
    model, batch = case(SIZES)
    low, high = 0, 128
    while high - low > 4:
        middle = (low + high) // 2
        low, high = (
            (middle, high) if np.isnan(eigenthings(model, batch, middle)[0]) else (low, middle)
        )
    return high


def main():
    contenders = [
        ("beoskit", 0),
        ("eigenthings", fewest_steps()),
        ("curvlinops", 20),
        ("curvlinops", 12),
    ]
    rounds = [[run(*contender) for contender in contenders] for _ in range(ROUNDS)]
    best = [min(runs, key=lambda each: each["seconds"]) for runs in zip(*rounds, strict=True)]
    print("| Library | Eigenvalue | Products | Time | Peak memory, in copies of the parameters |")
    for (name, setting), found in zip(contenders, best, strict=True):
        ratio = found["seconds"] / best[0]["seconds"]
        cost = f"{found['seconds']:.1f} s, {ratio:.2f}× | {found['copies']:.1f}"
        print(f"| {name} ({setting}) | {found['value']:.4f} | {found['products']} | {cost} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1:]:
        print(json.dumps(measure(sys.argv[1], int(sys.argv[2]))))
    else:
        main()
