"""safetensors files with a kind, a format version and a checksum."""

import hashlib
import json
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from beoskit._base.errors import DamagedFileError, InputError
from beoskit._base.files import write_atomically
from beoskit._base.formats import check_version, migrated, version_of

# One key, because safetensors writes several in an order that differs from run to run.
_KEY = "beoskit"


def digest(tensors: dict[str, Tensor], facts: object = None) -> str:
    """Return the SHA-256 of some tensors and of anything that JSON can hold."""
    hashed = hashlib.sha256(json.dumps(facts, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        hashed.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        hashed.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return hashed.hexdigest()


def write_tensors(path: Path, kind: str, tensors: dict[str, Tensor], facts: dict[str, Any]) -> None:
    """Store tensors, and facts that JSON can hold."""
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    header = {"kind": kind, "format_version": version_of(kind), "facts": facts}
    header["sha256"] = digest(copies, facts)
    write_atomically(path, safetensors.torch.save(copies, {_KEY: json.dumps(header)}))


def read_tensors(path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return what `write_tensors` stored."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    # safe_open would open the path twice, and a running job may replace the file in between.
    content = path.read_bytes()
    try:
        tensors = safetensors.torch.load(content)
        header = dict(json.loads(_metadata(content).get(_KEY, "{}")))
    except (safetensors.SafetensorError, ValueError, TypeError, KeyError, RuntimeError) as error:
        raise DamagedFileError(f"{path} is damaged or not a beoskit {kind} ({error}).") from None
    if header.get("kind", kind) != kind:
        raise InputError(f"{path} holds a {header['kind']}, not a {kind}.")
    version = check_version(path, kind, header.get("format_version"))
    if header.get("sha256") != digest(tensors, header.get("facts")):
        raise DamagedFileError(f"{path} is damaged: its content does not match its checksum.")
    return migrated(kind, version, (tensors, header["facts"]))


def _metadata(content: bytes) -> dict[str, str]:
    """Return the text fields of a safetensors file, which starts with the length of its JSON."""
    length = int.from_bytes(content[:8], "little")
    return json.loads(content[8 : 8 + length]).get("__metadata__") or {}
