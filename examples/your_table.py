"""Measure a table, train on it, and certify the result: python your_table.py FILE TARGET."""

import sys

import beoskit as bk

data = bk.read_dataset(sys.argv[1], target=sys.argv[2])
transform = bk.Standardizer.fit(data.x, data.y)
x, y = transform.inputs(data.x), transform.labels(data.y)
print(*data.notes, sep="\n")
print(f"mean depth: at most {bk.halfspace_depth(x[:200], x).value.mean():.4f}")

network = bk.TwoLayerReLU.random(x.shape[1], 128, seed=0)
run = bk.train(network, x, y, lr=0.3, steps=3000, warmup=100, sharpness_every=25)
certificate = bk.certify(run.network, x, y, lr=0.3)
print(f"sharpness {certificate.sharpness:.3f}, threshold {certificate.threshold:.3f}")
print(f"weighted path norm {certificate.weighted_path_norm:.3f} ≤ {certificate.tight_bound:.3f}")

saved = bk.SavedNetwork(run.network, transform, data.feature_names, data.target_name, data.columns)
bk.save_network("network.safetensors", saved)
print(
    "first predictions:", bk.load_network("network.safetensors").predict(sys.argv[1])[:3].tolist()
)
