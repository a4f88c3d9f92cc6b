#!/usr/bin/env python3
"""make_vision.py MODEL [FLAGS]: writes the stand-in as make_model.py does, but with tokens for images, and beside it
mmproj.gguf, a BF16 vision tower of the real shapes with random weights."""

import struct
import sys
from pathlib import Path

import make_model

LAYERS, WIDTH, HIDDEN, TABLE_SIDE = 27, 1152, 4304, 48
IMAGE_TOKENS = {248053: "<|vision_start|>", 248054: "<|vision_end|>", 248056: "<|image_pad|>"}
KEYS = {
    "block_count": LAYERS,
    "embedding_length": WIDTH,
    "feed_forward_length": HIDDEN,
    "attention.head_count": 16,
    "attention.layer_norm_epsilon": 1e-6,
    "projection_dim": make_model.WIDTH,
    "patch_size": 16,
    "spatial_merge_size": 2,
    "image_size": 16 * TABLE_SIDE,
    "image_mean": (0.5, 0.5, 0.5),
    "image_std": (0.5, 0.5, 0.5),
}


def small(name, *shape):
    return make_model.Tensor(name, shape, "F32", value=0.02)


def linear(name, inputs, outputs):
    return [make_model.matrix(name, (inputs, outputs), "BF16"), small(f"{name}.bias", outputs)]


def norm(name):
    return [make_model.norm(name, WIDTH), small(f"{name}.bias", WIDTH)]


def tower_tensors():
    table = [small(f"v.patch_embd.weight{frame}", 16, 16, 3, WIDTH) for frame in ("", ".1")]
    table += [small("v.patch_embd.bias", WIDTH), small("v.position_embd.weight", WIDTH, TABLE_SIDE**2)]
    for block in (f"v.blk.{layer}" for layer in range(LAYERS)):
        table += norm(f"{block}.ln1") + linear(f"{block}.attn_qkv", WIDTH, 3 * WIDTH)
        table += linear(f"{block}.attn_out", WIDTH, WIDTH) + norm(f"{block}.ln2")
        table += linear(f"{block}.ffn_up", WIDTH, HIDDEN) + linear(f"{block}.ffn_down", HIDDEN, WIDTH)
    return (
        table + norm("v.post_ln") + linear("mm.0", 4 * WIDTH, 4 * WIDTH) + linear("mm.2", 4 * WIDTH, make_model.WIDTH)
    )


def vocabulary_with_images(plain=make_model.vocabulary):
    tokens, kinds = plain()
    for index, text in IMAGE_TOKENS.items():
        tokens[index], kinds[index] = text, kinds[248045]
    return tokens, kinds


def packed_with_floats(value, plain=make_model.packed_value):
    """A tuple is an array of floats, which make_model.py has no use for."""
    return struct.pack(f"<IIQ{len(value)}f", 9, 6, len(value), *value) if isinstance(value, tuple) else plain(value)


if __name__ == "__main__":
    make_model.packed_value = packed_with_floats
    make_model.vocabulary = vocabulary_with_images
    make_model.main()
    keys = {"general.architecture": "clip", "clip.projector_type": "qwen3vl_merger", "clip.has_vision_encoder": True}
    keys |= {f"clip.vision.{name}": value for name, value in KEYS.items()}
    make_model.write(Path(sys.argv[1]).with_name("mmproj.gguf"), keys, tower_tensors(), None)
