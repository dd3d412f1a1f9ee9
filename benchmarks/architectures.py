"""`check` on real architectures: `python benchmarks/architectures.py [NAME ...]`

Each is built by `transformers` from a small configuration, without weights, in training mode.
"""

from __future__ import annotations

import contextlib
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode

import gradspec
from gradreport.summary import table

_aten = torch.ops.aten
_SMALL = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2}
_BLOCKS = _SMALL | {"num_attention_heads": 2}
_TEXT = _BLOCKS | {"vocab_size": 40, "max_position_embeddings": 16}
_TEXT |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
_DECODER = _TEXT | {"num_key_value_heads": 1, "head_dim": 8}
_EXPERTS = _DECODER | {"num_experts_per_tok": 2, "moe_intermediate_size": 8}
_TWO_STACKS = {"vocab_size": 40, "d_model": 16, "pad_token_id": 0, "decoder_start_token_id": 1} | {
    f"{stack}_{name}": size
    for stack in ("encoder", "decoder")
    for name, size in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 24))
}
_PATCHES = _BLOCKS | {"image_size": 8, "patch_size": 4}
_WAVES: dict[str, Any] = _BLOCKS | {
    "conv_dim": (8, 8),
    "conv_stride": (3, 2),
    "conv_kernel": (5, 3),
}
_WAVES |= {"num_conv_pos_embeddings": 4, "num_conv_pos_embedding_groups": 2, "layerdrop": 0.0}
_WAVES |= {"mask_time_length": 2, "vocab_size": 12}
_STATES = {"vocab_size": 40, "hidden_size": 16, "num_hidden_layers": 2, "state_size": 4}


def _tokens() -> dict[str, Any]:
    tokens, mask = torch.randint(3, 40, (2, 6)), torch.ones(2, 6, dtype=torch.long)
    mask[1, 4:] = 0
    return {"input_ids": tokens, "attention_mask": mask, "labels": tokens.clone()}


def _images(side: int = 8) -> dict[str, Any]:
    return {"pixel_values": torch.randn(2, 3, side, side), "labels": torch.tensor([0, 1])}


def _waves() -> dict[str, Any]:
    return {"input_values": torch.randn(2, 80), "labels": torch.randint(1, 12, (2, 3))}


def _spectra() -> dict[str, Any]:
    return {"input_features": torch.randn(2, 4, 12), "labels": torch.randint(3, 40, (2, 4))}


class Kind(NamedTuple):
    head: str
    batch: Callable[[], dict[str, Any]]
    configurations: dict[str, dict[str, Any]]


KINDS = {
    "decoder": Kind(
        "CausalLM",
        _tokens,
        {
            **dict.fromkeys(["llama", "mistral", "qwen2", "qwen3", "gemma2", "olmo2"], _DECODER),
            **dict.fromkeys(["gpt2", "gpt_neox", "falcon", "bloom", "phi"], _TEXT),
            "opt": _TEXT | {"ffn_dim": 24, "word_embed_proj_dim": 16},
        },
    ),
    "encoder": Kind(
        "MaskedLM",
        _tokens,
        {
            **dict.fromkeys(["bert", "roberta", "deberta-v2"], _TEXT),
            **dict.fromkeys(["albert", "electra"], _TEXT | {"embedding_size": 8}),
            "distilbert": _TEXT | {"hidden_dim": 24},
            "modernbert": _TEXT | {"cls_token_id": 1, "sep_token_id": 2, "local_attention": 4},
        },
    ),
    "encoder and decoder": Kind(
        "Seq2SeqLM",
        _tokens,
        {
            "t5": {"vocab_size": 40, "d_model": 16, "d_kv": 8, "d_ff": 24, "num_layers": 1}
            | {"num_heads": 2, "decoder_start_token_id": 0},
            "bart": _TWO_STACKS | {"max_position_embeddings": 16},
        },
    ),
    "vision": Kind(
        "ImageClassification",
        _images,
        {
            **dict.fromkeys(["vit", "beit", "dinov2"], _PATCHES),
            "swin": {"image_size": 8, "patch_size": 2, "embed_dim": 8, "window_size": 2}
            | {"depths": [2, 1], "num_heads": [2, 2]},
            "convnext": {
                "patch_size": 2,
                "num_stages": 2,
                "hidden_sizes": [4, 8],
                "depths": [1, 1],
            },
            "resnet": {"embedding_size": 4, "hidden_sizes": [8, 16], "depths": [1, 1]},
        },
    ),
    "audio": Kind("CTC", _waves, dict.fromkeys(["wav2vec2", "hubert"], _WAVES)),
    "speech to text": Kind(
        "SpeechSeq2Seq",
        _spectra,
        {
            "whisper": _TWO_STACKS
            | {"num_mel_bins": 4, "max_source_positions": 6, "max_target_positions": 8}
            | {"bos_token_id": 1, "eos_token_id": 2}
        },
    ),
    "mixture of experts": Kind(
        "CausalLM",
        _tokens,
        {
            "mixtral": _EXPERTS | {"num_local_experts": 4},
            **dict.fromkeys(["qwen3_moe", "olmoe"], _EXPERTS | {"num_experts": 4}),
        },
    ),
    "recurrent": Kind(
        "CausalLM",
        _tokens,
        {
            **dict.fromkeys(["mamba", "falcon_mamba"], _STATES),
            "rwkv": _SMALL | {"vocab_size": 40, "attention_hidden_size": 16},
        },
    ),
}
# The second gradient of their `weight_norm` is wrong in PyTorch.
_ORDERS = {"wav2vec2": 1, "hubert": 1}
# Under an architecture: the kernel whose results are 2% too large, and words of the line to blame.
PLANTED = {
    "llama": (_aten.silu_backward.default, "silu"),
    "bert": (_aten.gelu_backward.default, "gelu|self.act"),
    "resnet": (_aten.max_pool2d_with_indices_backward.default, "pool"),
    "wav2vec2": (_aten._ctc_loss_backward.Tensor, "ctc_loss"),
    "mamba": (_aten.softplus_backward.default, "softplus"),
}


@contextlib.contextmanager
def planted(kernel: Any) -> Iterator[None]:
    def dispatch(_: Any, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **kwargs or {})
        return result * 1.02 if function is kernel else result

    with type("Planted", (TorchDispatchMode,), {"__torch_dispatch__": dispatch})():
        yield


def built(name: str, *, checkpoints: bool = False) -> Callable[[], Any]:
    """A training step's loss."""
    kind = next(each for each in KINDS.values() if name in each.configurations)
    transformers.set_seed(0)
    configuration = transformers.AutoConfig.for_model(name, **kind.configurations[name])
    model = getattr(transformers, f"AutoModelFor{kind.head}").from_config(configuration).train()
    if checkpoints:
        model.gradient_checkpointing_enable()
    batch = kind.batch()
    return lambda: model(**batch).loss


def _checked(name: str, *, checkpoints: bool = False) -> list[str]:
    loss, start = built(name, checkpoints=checkpoints), time.perf_counter()
    try:
        coverage = gradspec.check(loss, order=_ORDERS.get(name))
    except (gradspec.ConformanceError, gradspec.UsageError) as error:
        return [str(error).partition("\n")[0], "", "", ""]
    boxes = ", ".join(sorted({each.split()[0] for each in coverage.notes}))
    seconds = f"{time.perf_counter() - start:.0f}"
    return [f"passes to order {coverage.order}", boxes, str(len(coverage.unjudged)), seconds]


def _blamed(name: str) -> list[str]:
    loss, (kernel, words) = built(name), PLANTED[name]
    try:
        with planted(kernel):
            gradspec.check(loss, order=_ORDERS.get(name))
    except gradspec.ConformanceError as error:
        line = str(error).partition("\n")[0]
        source = re.search(r"(\w+\.py:\d+) (`.*`)", line)
        is_right = source and re.search(words, source[2])
        return [str(kernel), " ".join(source.groups()) if source and is_right else f"WRONG: {line}"]
    return [str(kernel), "MISSED"]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    kinds = {name: kind for kind, each in KINDS.items() for name in each.configurations}
    names = sys.argv[1:] or list(kinds)
    rows = [[name, kinds[name], *_checked(name)] for name in names]
    rows += [
        [name, "with checkpoints", *_checked(name, checkpoints=True)]
        for name in ("gpt2", "bert")
        if name in names
    ]
    head = ["Architecture", "Kind", "Result", "Black boxes", "Not judged", "Seconds"]
    blamed = [[name, *_blamed(name)] for name in PLANTED if name in names]
    print("\n".join([*table(head, rows, 4), "", *table(["Under", "Fault", "Line"], blamed, 3)]))
    is_right = all(row[2].startswith("passes") for row in rows)
    sys.exit(not is_right or any(row[2].startswith(("WRONG", "MISSED")) for row in blamed))
