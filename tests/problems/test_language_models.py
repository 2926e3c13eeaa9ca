"""Hugging Face's models, built from tiny configurations, against products by differences."""

import copy

import pytest
import torch
from torch.nn.utils import parameters_to_vector, vector_to_parameters
from torch.utils.data import DataLoader, default_collate

import beoskit as bk
from support.fresh_process import printed_by, reads_memory
from support.problems import normal

transformers, peft, accelerate = (
    pytest.importorskip(name, exc_type=ImportError)  # as beside an older safetensors
    for name in ["transformers", "peft", "accelerate"]
)

TOKENS = torch.randint(3, 30, (6, 7), generator=torch.Generator().manual_seed(0))
MASK = (torch.arange(7) < torch.tensor([7, 3, 5, 7, 4, 6])[:, None]).long()
ROWS = [
    {"input_ids": ids, "attention_mask": mask, "labels": ids.masked_fill(mask == 0, -100)}
    for ids, mask in zip(TOKENS, MASK, strict=True)
]
SIZES = {"vocab_size": 30, "hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
SIZES |= {"max_position_embeddings": 8, "bos_token_id": 0, "eos_token_id": 1}
MODELS = {
    "gpt2": (transformers.AutoModelForCausalLM, {}),
    "llama": (transformers.AutoModelForCausalLM, {"intermediate_size": 8}),
    "bert": (transformers.AutoModelForMaskedLM, {"intermediate_size": 8}),
}


def build(name="gpt2"):
    torch.manual_seed(0)
    kind, options = MODELS[name]
    config = transformers.AutoConfig.for_model(name, initializer_range=0.3, **SIZES, **options)
    return kind.from_config(config)


def with_lora(model):
    options = {"r": 2, "lora_dropout": 0.1, "fan_in_fan_out": True, "init_lora_weights": False}
    return peft.get_peft_model(model, peft.LoraConfig(target_modules=["c_attn"], **options))


def predicted(batch):
    return (batch["labels"][:, 1:] != -100).sum()


def true_product(model, vector):
    """Differences of the gradient on all the rows at once, with the model's default attention."""
    wide, batch = copy.deepcopy(model).double().eval(), default_collate(ROWS)
    parts = [part for part in wide.parameters() if part.requires_grad]
    theta, slopes = parameters_to_vector(parts).detach(), []
    for step in (1e-4, -1e-4):
        vector_to_parameters(theta + step * vector, parts)
        slopes.append(parameters_to_vector(torch.autograd.grad(wide(**batch).loss, parts)))
    return (slopes[0] - slopes[1]) / 2e-4


def assert_is_its_top_pair(model, objective):
    before = copy.deepcopy(model.state_dict())
    found = bk.sharpness(objective)
    expected = true_product(model, found.vector.double())
    assert expected.dist(found.value * found.vector) < 2e-3 * found.value
    assert model.training
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_as_it_comes(name):
    model = build(name)
    assert_is_its_top_pair(model, bk.Objective(model, DataLoader(ROWS, 6)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("adapt", [with_lora, lambda model: model], ids=["LoRA", "whole"])
@pytest.mark.filterwarnings("ignore:None of the inputs")
def test_lora_half_precision_checkpointing_and_uneven_batches(adapt, dtype):
    model = build().to(dtype)
    model.gradient_checkpointing_enable({"use_reentrant": False})
    model = adapt(model)
    assert_is_its_top_pair(model, bk.Objective(model, DataLoader(ROWS, 4), weight=predicted))


def test_a_block_by_name_and_the_gauss_newton_part():
    model = build()
    objective = bk.Objective(model, DataLoader(ROWS, 6), parameters="transformer.h.1.mlp")
    shares = bk.sharpness(objective).by_parameter()
    assert (len(shares), shares.sum()) == (4, pytest.approx(1))
    x = {"input_ids": TOKENS, "attention_mask": MASK}
    y = (
        torch.stack([row["labels"] for row in ROWS])
        .roll(-1, 1)
        .index_fill(1, torch.tensor(6), -100)
    )
    stated, labelled = (
        bk.GaussNewton(bk.Objective(model, DataLoader(ROWS, 6))),
        bk.GaussNewton(model, x, y, loss="cross_entropy"),
    )
    vector = normal(stated.shape[0], seed=0)
    torch.testing.assert_close(stated @ vector, labelled @ vector, rtol=1e-3, atol=1e-4)


def test_a_cache_in_the_batch_is_left_as_it_is():
    model = build().eval()
    with torch.no_grad():
        cache = model(TOKENS[:, :3]).past_key_values
    batch = {"input_ids": TOKENS[:, 3:], "labels": TOKENS[:, 3:], "past_key_values": cache}
    assert bk.sharpness(bk.Objective(model, [batch])).converged
    assert cache.get_seq_length() == 3


def plain_copy(model):
    with torch.random.fork_rng([]):
        plain = build()
    plain.load_state_dict(model.state_dict())
    return plain


def test_accelerate_s_loop_is_unharmed():
    def train(is_watched):
        accelerator = accelerate.Accelerator(cpu=True, mixed_precision="bf16")
        model, loader = accelerator.prepare(build(), DataLoader(ROWS, 2, shuffle=True))
        optimizer, found = torch.optim.SGD(model.parameters(), lr=0.1), []
        for _ in range(2):
            for batch in loader:
                optimizer.zero_grad()
                accelerator.backward(model(**batch).loss)
                optimizer.step()
                if is_watched and not found:
                    objective = bk.Objective(model, loader, weight=predicted)
                    assert_is_its_top_pair(plain_copy(model), objective)
                found.append(loader.end_of_dataloader)
        return model.state_dict(), found

    torch.testing.assert_close(train(True), train(False), rtol=0, atol=0)


@reads_memory
@pytest.mark.large
@pytest.mark.slow
def test_a_large_model_takes_under_twelve_times_its_parameters():
    code = """
import torch, transformers, beoskit as bk
from beoskit.linalg import search
torch.manual_seed(0)
search._BYTES_OF_BASIS = 0  # as for a model many times larger
config = transformers.GPT2Config(n_layer=2, n_embd=256, n_head=4, n_positions=16, vocab_size=9999)
model, tokens = transformers.GPT2LMHeadModel(config), torch.randint(999, (2, 8))
config = transformers.GPT2Config(n_layer=1, n_embd=4, n_head=1, vocab_size=999)
tiny = transformers.GPT2LMHeadModel(config)  # to load the code that a measurement runs
bk.sharpness(bk.Objective(tiny, [{"input_ids": tokens, "labels": tokens}]), tol=0.1)
before = peak_bytes()
found = bk.sharpness(bk.Objective(model, [{"input_ids": tokens, "labels": tokens}]), tol=1e-2)
print(found.converged, (peak_bytes() - before) / (4 * model.num_parameters()))
"""
    converged, copies = printed_by(code)
    assert converged == "True"
    assert float(copies) < 12
