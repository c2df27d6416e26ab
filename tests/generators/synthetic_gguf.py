#!/usr/bin/env python3
"""Writes a GGUF of random weights with the true widths of a model in tests/bench/shapes, but fewer
layers, for measuring speed and memory. llama-bench runs it too. The vocabulary shrinks with the
layers, so that the head keeps its share of the work. It needs llama.cpp's gguf-py on PYTHONPATH."""

import argparse
import json
import math
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

SHAPES = Path(__file__).parent.parent / "bench" / "shapes"
ARCHITECTURES = {"qwen3_5_text": "qwen35", "qwen3_5_moe_text": "qwen35moe", "gpt_oss": "gpt-oss"}
# Its file type, and the types of the head, of gate and up, of down, and of all other matrices.
# Where there are two, the layers take turns.
MIXES = {
    "Q4_K_M": ("Q4_K_M", "Q6_K", "Q4_K", "Q6_K Q4_K", "Q4_K"),
    "3-bit": ("IQ3_S", "Q6_K", "IQ3_XXS IQ3_S", "IQ4_XS IQ3_S", "Q5_K"),
    "Q8_0": ("Q8_0", "Q8_0", "Q8_0", "Q8_0", "Q8_0"),
    "MXFP4": ("MXFP4_MOE", "Q8_0", "MXFP4", "MXFP4", "Q8_0"),
}
DISTINCT_BLOCKS = 100_003  # a prime, so that no two nearby rows are alike
RANDOM = np.random.default_rng(0)

Tensor = tuple[str, tuple[int, ...], str | float]  # with a matrix's role, or a vector's mean


def random_blocks(kind: Type, deviation: float) -> np.ndarray:
    """Random codes, under the one scale that gives the weights this deviation."""
    blocks = RANDOM.integers(256, size=(DISTINCT_BLOCKS, gguf.GGML_QUANT_SIZES[kind][1]))
    blocks = blocks.astype(np.uint8)
    # A group's minimum follows its scale. Weights that lean one way would turn inputs that are
    # mostly positive into one large constant, which sends every token to the same experts.
    if kind in (Type.Q4_K, Type.Q5_K):
        blocks[:, 8:12] = blocks[:, 4:8]
        blocks[:, 12:16] = blocks[:, 12:16] % 16 * 17

    def set_scale(scale: float) -> None:
        if kind == Type.MXFP4:
            blocks[:, 0] = 127 + round(math.log2(scale))
            return
        middle = {Type.Q4_K: [7.5], Type.Q5_K: [15.5]}.get(kind, [])  # the code that is to be 0
        halves = (scale * np.array([1, *middle])).astype(np.float16).view(np.uint8)
        start = 208 if kind == Type.Q6_K else 0
        blocks[:, start : start + len(halves)] = halves

    set_scale(1)
    set_scale(deviation / gguf.dequantize(blocks[:1000], kind).std())
    return blocks


def contents(shape: tuple[int, ...], kind: Type, role: str | float) -> np.ndarray:
    if not isinstance(role, str):
        return RANDOM.normal(role, 0.1, shape).astype(np.float32)
    # Branches add little to the residual, so that tokens stay unlike and go to unlike experts.
    deviation = {"embedding": 1, "down": 0.3 / shape[-1] ** 0.5}.get(role, shape[-1] ** -0.5)
    if kind == Type.F32:
        return RANDOM.normal(0, deviation, shape).astype(np.float32)
    return np.resize(random_blocks(kind, deviation), gguf.quant_shape_to_byte_shape(shape, kind))


def ffn(width: int, neurons: int, ending: str, *stack: int) -> Iterator[Tensor]:
    yield f"ffn_gate{ending}.weight", (*stack, neurons, width), "up"
    yield f"ffn_up{ending}.weight", (*stack, neurons, width), "up"
    yield f"ffn_down{ending}.weight", (*stack, width, neurons), "down"


def attention(config: dict, gated: bool) -> Iterator[Tensor]:
    width, size = config["hidden_size"], config["head_dim"]
    queries, keys = size * config["num_attention_heads"], size * config["num_key_value_heads"]
    yield "attn_q.weight", (queries * (1 + gated), width), "other"
    yield "attn_k.weight", (keys, width), "other"
    yield "attn_v.weight", (keys, width), "other"
    yield "attn_output.weight", (width, queries), "other"


def delta_net(config: dict) -> Iterator[Tensor]:
    width, heads = config["hidden_size"], config["linear_num_value_heads"]
    values = heads * config["linear_value_head_dim"]
    channels = values + 2 * config["linear_num_key_heads"] * config["linear_key_head_dim"]
    yield "attn_qkv.weight", (channels, width), "other"
    yield "attn_gate.weight", (values, width), "other"
    yield "ssm_alpha.weight", (heads, width), "other"
    yield "ssm_beta.weight", (heads, width), "other"
    yield "ssm_out.weight", (width, values), "other"
    yield "ssm_conv1d.weight", (channels, 4), "float"
    yield "ssm_a", (heads,), -1
    yield "ssm_dt.bias", (heads,), -2
    yield "ssm_norm.weight", (config["linear_value_head_dim"],), 1


def qwen_layer(config: dict, layer: int) -> Iterator[Tensor]:
    width = config["hidden_size"]
    if (layer + 1) % config["full_attention_interval"]:
        yield from delta_net(config)
    else:
        yield from attention(config, gated=True)
        yield from ((f"attn_{name}_norm.weight", (config["head_dim"],), 1) for name in "qk")
    if "num_experts" not in config:
        yield from ffn(width, config["intermediate_size"], "")
        return
    yield "ffn_gate_inp.weight", (config["num_experts"], width), "float"
    yield "ffn_gate_inp_shexp.weight", (width,), "float"
    yield from ffn(width, config["moe_intermediate_size"], "_exps", config["num_experts"])
    yield from ffn(width, config["shared_expert_intermediate_size"], "_shexp")


def gpt_oss_layer(config: dict, _: int) -> Iterator[Tensor]:
    width, experts = config["hidden_size"], config["num_local_experts"]
    yield "attn_sinks.weight", (config["num_attention_heads"],), 0
    for name, shape, role in (
        *attention(config, gated=False),
        ("ffn_gate_inp.weight", (experts, width), "float"),
        *ffn(width, config["intermediate_size"], "_exps", experts),
    ):
        yield name, shape, role
        yield name.replace("weight", "bias"), shape[:-1], 0


def add_settings(writer: gguf.GGUFWriter, config: dict) -> None:
    rope = config["rope_parameters"]
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(config["head_dim"])
    writer.add_value_length(config["head_dim"])
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_rope_freq_base(rope["rope_theta"])
    writer.add_rope_dimension_count(int(config["head_dim"] * rope.get("partial_rotary_factor", 1)))
    for key, add in (
        ("intermediate_size", writer.add_feed_forward_length),
        ("num_experts", writer.add_expert_count),
        ("num_local_experts", writer.add_expert_count),
        ("num_experts_per_tok", writer.add_expert_used_count),
        ("moe_intermediate_size", writer.add_expert_feed_forward_length),
        ("shared_expert_intermediate_size", writer.add_expert_shared_feed_forward_length),
        ("sliding_window", writer.add_sliding_window),
        ("linear_key_head_dim", writer.add_ssm_state_size),
        ("linear_num_key_heads", writer.add_ssm_group_count),
        ("linear_num_value_heads", writer.add_ssm_time_step_rank),
    ):
        if key in config:
            add(config[key])
    if config["model_type"] == "gpt_oss":
        writer.add_expert_feed_forward_length(config["intermediate_size"])
        writer.add_rope_scaling_type(gguf.RopeScalingType.YARN)
        writer.add_rope_scaling_factor(rope["factor"])
        writer.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])
    else:
        writer.add_ssm_conv_kernel(4)
        writer.add_ssm_inner_size(
            config["linear_num_value_heads"] * config["linear_value_head_dim"]
        )
        writer.add_rope_dimension_sections([11, 11, 10, 0])


def add_vocabulary(writer: gguf.GGUFWriter, tokenizer: Path, size: int) -> None:
    """The start of a real one. Text in a few kinds of token would go to only a few experts."""
    model = json.loads(tokenizer.read_text())["model"]
    pieces = sorted(model["vocab"], key=model["vocab"].get)[:size]
    known = set(pieces)
    merges = [m if isinstance(m, str) else " ".join(m) for m in model["merges"]]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(pieces + [f"w{number}" for number in range(size - len(pieces))])
    writer.add_token_types([gguf.TokenType.CONTROL] + [gguf.TokenType.NORMAL] * (size - 1))
    writer.add_token_merges([m for m in merges if {*m.split(" "), m.replace(" ", "")} <= known])
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(0)


def list_tensors(config: dict, layers: int, vocabulary: int, mix: str) -> Iterator[tuple]:
    _, head, up, down, other = MIXES[mix]
    kinds = {"head": head, "up": up, "down": down, "other": other, "embedding": other}
    width = config["hidden_size"]
    of_layer = gpt_oss_layer if config["model_type"] == "gpt_oss" else qwen_layer
    norms = [(f"{name}_norm.weight", (width,), 1) for name in ("attn", "post_attention")]
    listed = [(0, "token_embd.weight", (vocabulary, width), "embedding")]
    listed += [(0, "output.weight", (vocabulary, width), "head")]
    listed += [(0, "output_norm.weight", (width,), 1)]
    for i in range(layers):
        listed += [(i, f"blk.{i}.{name}", *rest) for name, *rest in (*norms, *of_layer(config, i))]
    for layer, name, shape, role in listed:
        turns = kinds.get(role, "F32").split()
        yield name, shape, Type[turns[layer % len(turns)]], role


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["qwen3.6-35b-a3b", "qwen3.6-27b", "gpt-oss-20b"])
    parser.add_argument("tokenizer", type=Path, help="SmolLM2's tokenizer.json")
    parser.add_argument("out", type=Path)
    parser.add_argument("--layers", type=int, default=4)
    parser.add_argument("--mix", choices=MIXES, help="Q4_K_M, or MXFP4 for gpt-oss")
    args = parser.parse_args()
    config = json.loads((SHAPES / f"{args.model}.json").read_text())
    mix = args.mix or ("MXFP4" if config["model_type"] == "gpt_oss" else "Q4_K_M")
    vocabulary = config["vocab_size"] * args.layers // config["num_hidden_layers"] // 64 * 64
    writer = gguf.GGUFWriter(args.out, ARCHITECTURES[config["model_type"]])
    writer.add_name(f"synthetic {args.model}, {args.layers} layers")
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{MIXES[mix][0]}"])
    writer.add_block_count(args.layers)
    add_settings(writer, config)
    add_vocabulary(writer, args.tokenizer, vocabulary)
    tensors = list(list_tensors(config, args.layers, vocabulary, mix))
    for name, shape, kind, _ in tensors:
        size = math.prod(gguf.quant_shape_to_byte_shape(shape, kind))
        writer.add_tensor_info(name, shape, np.dtype(np.float32), size, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for _, shape, kind, role in tensors:
        writer.write_tensor_data(contents(shape, kind, role))
    writer.close()


if __name__ == "__main__":
    main()
