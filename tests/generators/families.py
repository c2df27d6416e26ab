#!/usr/bin/env python3
"""Writes a tiny random model of every family, in each way that it is shipped, and the
log-probabilities that transformers gives it. The GGUF files come from llama.cpp's converter:
put a checkout of it, and its gguf-py folder, on PYTHONPATH."""

import argparse
import json
import re
import shutil
from pathlib import Path
from unittest import mock

import gguf
import model_files as files
import numpy as np
import torch
import transformers
from safetensors.torch import load_file, save_file
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

VOCABULARY, SHORT, LONG = 37, 48, 300
TOKENS = np.random.default_rng(0).integers(VOCABULARY, size=LONG).tolist()
POSITIONS = [*range(SHORT - 1), *range(SHORT + 2, LONG - 1, 8)]  # each predicts the next token
SEEDS = range(500)
F16, Q4_0 = gguf.GGMLQuantizationType.F16, gguf.GGMLQuantizationType.Q4_0

COMMON = {"vocab_size": VOCABULARY, "num_hidden_layers": 2, "max_position_embeddings": 512}
COMMON |= {"pad_token_id": None, "bos_token_id": 1, "eos_token_id": 2}
# The heads are grouped, and together are wider than the residual.
NARROW = {"hidden_size": 32, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}
NARROW |= {"intermediate_size": 96}
# For families whose heads must fill the residual exactly.
SQUARE = {"hidden_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2}
SQUARE |= {"intermediate_size": 32}


def randomize(model, seed: int) -> None:
    """Norms and biases are far from their usual values, and attention is sharp."""
    torch.manual_seed(seed)
    buffers = [(k, v) for k, v in model.named_buffers() if k.endswith(("_scalar", "_bias"))]
    for name, weight in [*model.named_parameters(), *buffers]:
        if weight.ndim == 1:
            is_scale = name.endswith(("weight", "scale", "scalar")) and not weight.eq(0).all()
            weight.normal_(1 if is_scale else 0, 0.25)
        else:
            weight.normal_(0, 1.25 / weight.shape[0 if ".c_" in name else -1] ** 0.5)
        weight.copy_(weight.bfloat16().half())  # exact in every format used here


def build(model_type: str, seed: int = 0, **settings):
    config = transformers.AutoConfig.for_model(model_type, **(COMMON | settings))
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    randomize(model.eval(), seed)
    return model


def score(model, count: int) -> torch.Tensor:
    tokens = torch.tensor(TOKENS[:count])
    logprobs = model(tokens[None], use_cache=False).logits[0].log_softmax(-1)
    return torch.stack([logprobs[p, tokens[p + 1]] for p in POSITIONS if p + 1 < count])


def is_steady(model) -> bool:
    """Whether rounding cannot fail a test by flipping a choice of experts, or a threshold."""
    exact = score(model, SHORT)
    hooks = [
        module.register_forward_hook(lambda _, __, y: y * (1 + 1e-3 * torch.randn_like(y)))
        for module in model.modules()
        if isinstance(module, torch.nn.Linear)
    ]
    steady = all((score(model, SHORT) - exact).abs().max() < 0.02 for _ in range(8))
    for hook in hooks:
        hook.remove()
    return steady


def first_steady(make):
    return next(model for model in map(make, SEEDS) if is_steady(model))


def soften_attention(model):
    """For a family that does not scale its scores down."""
    for layer in model.model.layers:
        layer.self_attn.q_norm.weight /= 4
    return model


def with_neurons(model, value):
    """The oracle for activations that transformers lacks: `value` joins gate and up."""
    for layer in model.model.layers:
        mlp = layer.mlp
        mlp.forward = lambda x, m=mlp: m.down_proj(value(m.gate_proj(x), m.up_proj(x)))
    return model


class Fixtures:
    def __init__(self, root: Path):
        self.root = root
        self.cases: list[dict] = []

    def answer(self, name: str, model, count: int = SHORT, path: str = "", **more) -> None:
        logprobs = [round(value, 4) for value in score(model, count).tolist()]
        case = {"name": name, "path": path or name, "tokens": count, "logprobs": logprobs}
        self.cases.append(case | more)

    def save(self, name: str, model, count: int = SHORT, **options) -> Path:
        self.answer(name, model, count)
        folder = self.root / name
        state = {key: value.bfloat16() for key, value in model.state_dict().items()}
        if model.config.tie_word_embeddings:
            del state["lm_head.weight"]
        model.save_pretrained(folder, state_dict=state, **options)
        (folder / "generation_config.json").unlink()
        files.edit_config(folder)
        return folder

    def vary(self, name: str, base: str, count: int, drop=("rope_parameters",), **changes) -> Path:
        """The same weights under another config, which transformers then reads for itself."""
        folder = self.root / name
        folder.mkdir()
        shutil.copy(self.root / base / "config.json", folder)
        (folder / "model.safetensors").symlink_to(f"../{base}/model.safetensors")
        files.edit_config(folder, drop, **changes)
        self.answer(name, self.load(folder), count)
        return folder

    @staticmethod
    def load(folder: Path):
        return transformers.AutoModelForCausalLM.from_pretrained(
            folder, dtype=torch.float32, attn_implementation="eager"
        )

    def repeat(self, base: str, name: str, path: str) -> None:
        case = next(case for case in self.cases if case["name"] == base)
        self.cases.append(case | {"name": name, "path": path})

    def convert(self, base: str, *options: str, name: str = "", ending: str = "") -> Path:
        name = name or base
        out = self.root / f"{name}.gguf"
        files.convert_with_llama_cpp(self.root / base, out, *options)
        self.repeat(base, f"{name}.gguf", f"{name}{ending}.gguf")
        return out

    def powerinfer(self, name: str, model, architecture: str, rank: int, matrix_type=F16) -> None:
        """Besides the usual answers, the last predictor's scores for the first token's row."""
        width, layers = model.config.hidden_size, model.config.num_hidden_layers
        neurons = len(files.powerinfer_tensors(model, architecture)["blk.0.ffn_up.weight"])
        predictors = [(torch.randn(rank, width), torch.randn(neurons, rank)) for _ in range(layers)]
        first, second = (rounded(matrix, matrix_type) for matrix in predictors[-1])
        row = rounded(model.get_input_embeddings().weight, matrix_type)[0]
        scores = [round(value, 3) for value in (second @ (first @ row).relu()).tolist()]
        (self.root / name).mkdir()
        files.write_powerinfer(
            self.root / name / "model.gguf", model, architecture, predictors, matrix_type
        )
        if matrix_type != F16:
            for key, weight in model.named_parameters():
                if weight.ndim == 2:
                    turn = torch.t if "down_proj" in key else torch.clone
                    weight.copy_(turn(rounded(turn(weight), matrix_type)))
        self.answer(name, model, predictor_scores=scores, quantized=matrix_type != F16)

    def finish(self) -> None:
        lines = ",\n".join(json.dumps(case) for case in self.cases)
        text = f'{{"tokens": {TOKENS},\n"positions": {POSITIONS},\n"cases": [\n{lines}\n]}}\n'
        (self.root / "answers.json").write_text(text)


def rounded(matrix: torch.Tensor, matrix_type) -> torch.Tensor:
    stored = gguf.quantize(matrix.contiguous().numpy(), matrix_type)
    return torch.from_numpy(gguf.dequantize(stored, matrix_type))


def llamas(f: Fixtures) -> None:
    f.save("llama", build("llama", **NARROW | {"head_dim": 48}), LONG)
    quantized = Path(shutil.copy(f.convert("llama"), f.root / "llama-q4_0.gguf"))
    files.rewrite_gguf(quantized, "llama", lambda *_: None, Q4_0)
    f.convert(
        "llama",
        "--split-max-tensors",
        "11",
        "--no-tensor-first-split",
        name="llama-split",
        ending="-00002-of-00003",
    )
    original = {"original_max_position_embeddings": 64, "factor": 8.0}
    waves = {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    f.vary("llama3", "llama", LONG, rope_theta=5e5, rope_scaling=original | waves)
    f.convert("llama3")
    f.vary("yi", "llama", LONG, rope_theta=5e6, rms_norm_eps=0.01, rope_scaling=None)
    f.vary("llama-linear", "llama", LONG, rope_scaling={"type": "linear", "factor": 4.0})
    f.vary("llama-dynamic", "llama", LONG, rope_scaling={"type": "dynamic", "factor": 2.0})
    f.vary("relu-llama", "llama", SHORT, hidden_act="relu")
    biased = build("llama", **SQUARE, attention_bias=True, mlp_bias=True, tie_word_embeddings=True)
    f.save("llama-biased", biased, max_shard_size="30KB")
    f.convert("llama-biased")

    mistral = {"model_type": "mistral", "architectures": ["MistralForCausalLM"]}
    f.vary("mistral", "llama", LONG, **mistral, sliding_window=7)
    f.vary("mistral-unwindowed", "llama", SHORT, **mistral, sliding_window=None)

    arcee = build(
        "arcee", **NARROW, rope_scaling=original | {"rope_type": "yarn", "beta_fast": 8.0}
    )
    f.save("arcee", arcee, LONG)
    f.convert("arcee")
    f.save("nemotron", build("nemotron", **SQUARE))
    f.convert("nemotron")


def sparse_llamas(f: Fixtures) -> None:
    def fatrelu(gate, up):
        return torch.where(gate >= 0.3, gate, 0) * up

    def drelu(gate, up):
        return gate.relu() * up.relu()

    small = NARROW | {"intermediate_size": 32, "num_hidden_layers": 1}
    prosparse = first_steady(lambda seed: with_neurons(build("llama", seed, **small), fatrelu))
    files.edit_config(
        f.save("prosparse", prosparse),
        model_type="sparsellama",
        hidden_act="fatrelu",
        hidden_act_param=0.3,
    )
    bamboo = with_neurons(build("mistral", **SQUARE), drelu)
    files.edit_config(f.save("bamboo", bamboo), model_type="bamboo", hidden_act="relu")
    f.powerinfer("powerinfer-bamboo", bamboo, "bamboo", rank=24)

    deep = {"hidden_size": 32, "num_attention_heads": 2, "num_key_value_heads": 1}
    deep = build("llama", **deep, intermediate_size=64, num_hidden_layers=12, hidden_act="relu")
    for layer in deep.model.layers:  # so that rounding does not grow from layer to layer
        layer.self_attn.o_proj.weight /= 48
        layer.mlp.down_proj.weight /= 48
    f.powerinfer("powerinfer-llama", deep, "llama", rank=32, matrix_type=Q4_0)
    folder = f.root / "powerinfer-llama" / "activation"
    folder.mkdir()
    for layer in range(12):  # neuron n of layer l fires (7n + l) mod 64 times
        kind = (torch.int32, torch.int64, torch.float32, torch.float64)[layer % 4]
        counts = ((7 * torch.arange(64) + layer) % 64).to(kind)
        torch.save(
            counts, folder / f"activation_{layer}.pt", _use_new_zipfile_serialization=layer > 3
        )


def qwens(f: Fixtures) -> None:
    f.save("qwen2", build("qwen2", **SQUARE, tie_word_embeddings=True))
    old = ("rope_parameters", "layer_types")
    f.vary("qwen1.5", "qwen2", SHORT, old, rope_theta=1e6, sliding_window=5, max_window_layers=1)
    f.vary(
        "qwen2-windowed",
        "qwen2",
        SHORT,
        old,
        sliding_window=5,
        max_window_layers=1,
        use_sliding_window=True,
    )
    yarn = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128}
    f.vary("qwen2-yarn", "qwen2", LONG, rope_scaling=yarn, max_position_embeddings=128)
    f.convert("qwen2-yarn")
    f.save("qwen3", build("qwen3", **NARROW | {"num_attention_heads": 6}))
    f.convert("qwen3")


def mixtures(f: Fixtures) -> None:
    def unstack(_, tensors):
        for name in [name for name in tensors if "_exps" in name]:
            for expert, matrix in enumerate(tensors.pop(name)):
                tensors[name.replace("_exps", f".{expert}")] = matrix

    sizes = NARROW | {"intermediate_size": 64, "num_experts_per_tok": 2}
    mixtral = first_steady(lambda seed: build("mixtral", seed, **sizes, num_local_experts=3))
    f.save("mixtral", mixtral)
    f.save("mixtral-fused", mixtral, save_original_format=False)
    f.convert("mixtral")
    files.rewrite_gguf(f.convert("mixtral", name="mixtral-early"), "llama", unstack)

    sizes |= {"moe_intermediate_size": 32, "num_experts": 5, "num_experts_per_tok": 3}

    pairs = (
        [build("qwen3_moe", seed, **sizes, norm_topk_prob=on) for on in (True, False)]
        for seed in SEEDS
    )
    f.save("qwen3-moe", next(pair for pair in pairs if all(map(is_steady, pair)))[0])
    f.convert("qwen3-moe")
    f.vary("qwen3-moe-raw", "qwen3-moe", SHORT, (), norm_topk_prob=False)


def granites(f: Fixtures) -> None:
    sizes = SQUARE | {"embedding_multiplier": 3.0, "residual_multiplier": 0.6}
    sizes |= {"attention_multiplier": 0.15, "logits_scaling": 1.7}
    f.save("granite", build("granite", **sizes))
    f.convert("granite")
    sizes |= {"hidden_size": 32, "num_attention_heads": 2, "num_key_value_heads": 1}
    sizes |= {"intermediate_size": 64, "num_local_experts": 3, "tie_word_embeddings": True}
    f.save("granite-moe", first_steady(lambda seed: build("granitemoe", seed, **sizes)))
    f.convert("granite-moe")


def smollm3s(f: Fixtures) -> None:
    sizes = NARROW | {"num_attention_heads": 2, "num_key_value_heads": 1, "intermediate_size": 32}
    f.save("smollm3", build("smollm3", **sizes, num_hidden_layers=5))
    f.convert("smollm3")
    listed = {"no_rope_layers": [0, 1, 0, 1, 1], "use_sliding_window": True, "sliding_window": 6}
    f.vary("smollm3-listed", "smollm3", SHORT, ("rope_parameters", "layer_types"), **listed)


DELTA_NET = {"hidden_size": 32, "num_attention_heads": 3, "num_key_value_heads": 1, "head_dim": 32}
# Several key heads, each with several value heads: only then does their order show.
DELTA_NET |= {"linear_num_key_heads": 2, "linear_num_value_heads": 6}
DELTA_NET |= {"linear_key_head_dim": 32, "linear_value_head_dim": 16}
SHARED_EXPERT = {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
SHARED_EXPERT |= {"shared_expert_intermediate_size": 64}


def wrap(folder: Path, model_type: str, prefix: str, seer: str, **outer) -> None:
    """Makes a text model the half of one that also sees."""
    tensors = {re.sub(r"^model\.", prefix, k): v for k, v in files.take_tensors(folder).items()}
    save_file(tensors | {f"{seer}.probe.weight": torch.zeros(2)}, folder / "model.safetensors")
    text = json.loads((folder / "config.json").read_text())
    config = {"model_type": model_type, "text_config": text} | outer
    (folder / "config.json").write_text(json.dumps(config) + "\n")


def qwen_hybrids(f: Fixtures) -> None:
    rope = {"rope_type": "default", "rope_theta": 1e3, "partial_rotary_factor": 0.25}
    sections = {"mrope_section": [2, 1, 1], "mrope_interleaved": True}
    sizes = DELTA_NET | {"rope_parameters": rope | sections}
    kinds = ["linear_attention", "full_attention", "linear_attention"]
    dense = build(
        "qwen3_5_text", **sizes, intermediate_size=64, num_hidden_layers=3, layer_types=kinds
    )
    folder = f.save("qwen3.5", dense, LONG)
    f.convert("qwen3.5", "--no-mtp")
    wrap(folder, "qwen3_5", "model.language_model.", "model.visual")

    sizes |= SHARED_EXPERT | {"layer_types": kinds[:2]}
    mixture = first_steady(lambda seed: build("qwen3_5_moe_text", seed, **sizes))
    f.save("qwen3.5-moe", mixture, save_original_format=False)
    f.convert("qwen3.5-moe", "--no-mtp")
    sizes |= {"rope_parameters": rope}
    f.save("qwen3-next", first_steady(lambda seed: build("qwen3_next", seed, **sizes)))
    f.convert("qwen3-next", "--no-mtp")


def gemma4s(f: Fixtures) -> None:
    def convert(name: str) -> None:
        vocabulary = {"model": {"vocab": {str(i): i for i in range(VOCABULARY)}}}
        path = f.root / name / "tokenizer.json"  # the converter counts these
        path.write_text(json.dumps(vocabulary | {"added_tokens": []}))
        f.convert(name)
        path.unlink()

    sizes = NARROW | {"num_attention_heads": 2, "intermediate_size": 64, "global_head_dim": 48}
    sizes |= {"sliding_window": 11, "layer_types": ["sliding_attention", "full_attention"]}
    sizes |= {"hidden_size_per_layer_input": 0, "final_logit_softcapping": 3.0}
    sizes |= {"use_bidirectional_attention": "vision"}
    dense = build("gemma4_text", **sizes, moe_intermediate_size=32)
    soften_attention(dense)
    folder = f.save("gemma4", dense, LONG)
    convert("gemma4")
    wrap(folder, "gemma4", "model.language_model.", "model.embed_vision")

    small = {"hidden_size_per_layer_input": 32, "vocab_size_per_layer_input": VOCABULARY}
    small |= {"num_hidden_layers": 6, "num_kv_shared_layers": 3, "use_double_wide_mlp": True}
    kinds = [f"{kind}_attention" for kind in ("sliding", "full", "sliding")]
    small |= {"layer_types": [*kinds, kinds[0], kinds[0], kinds[1]], "hidden_size": 64}
    small |= {"moe_intermediate_size": 32, "intermediate_size": 32}
    folder = f.save("gemma4-e", soften_attention(build("gemma4_text", **sizes | small)), LONG)
    convert("gemma4-e")
    weights = load_file(folder / "model.safetensors")  # as published, with keys that nothing reads
    for name in ("k_proj", "v_proj", "k_norm"):
        own = weights[f"model.layers.2.self_attn.{name}.weight"]
        weights[f"model.layers.4.self_attn.{name}.weight"] = own.flip(0)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})

    sizes |= {"attention_k_eq_v": True, "num_global_key_value_heads": 1, "enable_moe_block": True}
    sizes |= {"num_experts": 5, "top_k_experts": 2, "moe_intermediate_size": 32}
    mixture = first_steady(lambda seed: soften_attention(build("gemma4_text", seed, **sizes)))
    folder = f.save("gemma4-moe", mixture)
    convert("gemma4-moe")
    files.edit_config(  # as they were published
        folder, ("per_layer_config",), global_head_dim=48, num_global_key_value_heads=1
    )


def nemotron_hybrids(f: Fixtures) -> None:
    sizes = NARROW | {"mamba_num_heads": 12, "mamba_head_dim": 16, "n_groups": 3}
    sizes |= {"ssm_state_size": 32, "chunk_size": 16, "num_hidden_layers": 4}
    dense = build("nemotron_h", **sizes, hybrid_override_pattern="M-*M")
    folder = f.save("nemotron-h", dense, LONG)
    files.edit_config(
        folder,
        ("layers_block_type", "layer_types", "num_experts_per_tok", "n_routed_experts"),
        hybrid_override_pattern="M-*M",
        num_hidden_layers=4,
    )
    with mock.patch.object(transformers.AutoConfig, "from_pretrained", side_effect=ValueError):
        f.convert("nemotron-h")  # from the file itself: transformers would add keys of experts

    sizes |= {"hybrid_override_pattern": "ME*E", "n_routed_experts": 5}
    sizes |= {"moe_intermediate_size": 32, "moe_shared_expert_intermediate_size": 64}
    sizes |= {"routed_scaling_factor": 2.5}
    f.save("nemotron3", first_steady(lambda seed: build("nemotron_h", seed, **sizes)))
    f.convert("nemotron3")


def gpt_osses(f: Fixtures) -> None:
    def make(seed: int):
        model = build("gpt_oss", seed, **sizes, rope_parameters=yarn)
        for layer in model.model.layers:  # so that the clamps bite
            layer.mlp.experts.gate_up_proj *= 8
            layer.mlp.experts.down_proj /= 32
        return model

    yarn = {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 64}
    yarn |= {"truncate": False, "beta_fast": 32.0, "beta_slow": 1.0, "rope_theta": 150.0}
    sizes = NARROW | {"intermediate_size": 64, "sliding_window": 7}
    sizes |= {"num_local_experts": 3, "num_experts_per_tok": 2}
    f.save("gpt-oss", first_steady(make))
    f.convert("gpt-oss")

    def make_packed(seed: int):
        model = build("gpt_oss", seed, **sizes | {"hidden_size": 64}, rope_parameters=yarn)
        model.packed = {}
        for name, weight in model.named_parameters():
            if name.endswith(("gate_up_proj", "down_proj")):
                experts, inputs, outputs = weight.shape
                shape = (experts, outputs, inputs // 32)
                blocks = torch.randint(256, (*shape, 16), dtype=torch.uint8)
                scales = torch.randint(121, 123, shape, dtype=torch.uint8)
                weight.copy_(convert_moe_packed_tensors(blocks, scales, dtype=torch.float32))
                model.packed |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
        return model

    model = first_steady(make_packed)
    folder = f.save("gpt-oss-mxfp4", model)
    f.cases[-1]["quantized"] = True
    tensors = {k: v for k, v in files.take_tensors(folder).items() if not k.endswith("_proj")}
    save_file(tensors | model.packed, folder / "model.safetensors")
    files.edit_config(folder, quantization_config={"quant_method": "mxfp4"})
    f.convert("gpt-oss-mxfp4")


def wrappers(f: Fixtures) -> None:
    """Each is checked by transformers' own class for it."""

    def save(name: str, model_type: str, text: dict, vision: dict, seed: int = 0, **outer):
        config = transformers.AutoConfig.for_model(
            model_type, text_config=COMMON | text, vision_config=vision, **outer
        )
        model = transformers.AutoModelForImageTextToText.from_config(config).eval()
        randomize(model, seed)
        if not is_steady(model):
            return save(name, model_type, text, vision, seed + 1, **outer)
        f.save(name, model)

    text = NARROW | {"num_hidden_layers": 1, "intermediate_size": 32}
    eye = {"hidden_size": 8, "intermediate_size": 8, "patch_size": 2}
    pixtral = eye | {"num_hidden_layers": 1, "num_attention_heads": 1, "head_dim": 8}
    mistral = text | {"model_type": "mistral", "sliding_window": None}
    save("mistral3", "mistral3", mistral, pixtral, tie_word_embeddings=False)

    eye |= {"depth": 1, "num_heads": 1, "out_hidden_size": 32}
    rope = {"rope_type": "default", "rope_theta": 1e3, "mrope_section": [4, 2, 2]}
    square = text | {"num_attention_heads": 2, "num_key_value_heads": 1, "rope_parameters": rope}
    save("qwen2.5-vl", "qwen2_5_vl", square, eye)
    eye |= {"num_position_embeddings": 4, "deepstack_visual_indexes": [0]}
    text |= {"rope_parameters": rope | {"mrope_interleaved": True}}
    save("qwen3-vl", "qwen3_vl", text, eye)
    text |= {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 96}
    save("qwen3-vl-moe", "qwen3_vl_moe", text, eye)


def phis(f: Fixtures) -> None:
    f.save("phi3", build("phi3", **SQUARE, sliding_window=9, original_max_position_embeddings=512))
    f.convert("phi3")
    factors = {"short_factor": [1, 1.1, 1.3, 1.6, 2, 2.5], "long_factor": [1.2, 2, 4, 9, 20, 40]}
    scaled = {"sliding_window": None, "original_max_position_embeddings": 64}
    scaled |= {"partial_rotary_factor": 0.75}
    f.vary("phi3-longrope", "phi3", LONG, **scaled, rope_scaling=factors | {"type": "longrope"})
    f.convert("phi3-longrope")
    f.vary("phi3-short", "phi3", SHORT, **scaled, rope_scaling=factors | {"type": "yarn"})


def gemmas(f: Fixtures) -> None:
    def as_ollama(keys, tensors):
        for key in (
            "attention.layer_norm_rms_epsilon",
            "rope.freq_base",
            "rope.freq_base_swa",
            "attention.sliding_window_pattern",
            "rope.scaling.type",
            "rope.scaling.factor",
        ):
            keys.pop(f"gemma3.{key}", None)
        keys["gemma3.rope.global.freq_base"] = 1e6
        keys["gemma3.final_logit_softcapping"] = 30.0
        tensors["v.patch_embedding.weight"] = np.zeros((2, 3, 4, 4), np.float16)

    sizes = NARROW | {"num_attention_heads": 2, "num_key_value_heads": 1, "intermediate_size": 32}
    sizes |= {"num_hidden_layers": 7, "sliding_window": 11, "query_pre_attn_scalar": 16}
    sizes |= {
        "max_position_embeddings": 131072,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    }
    folder = f.save("gemma3", build("gemma3_text", **sizes), LONG)
    vocabulary = {"model": {"vocab": {str(i): i for i in range(VOCABULARY)}}, "added_tokens": []}
    (folder / "tokenizer.json").write_text(json.dumps(vocabulary))  # the converter counts these
    f.convert("gemma3")
    files.rewrite_gguf(f.convert("gemma3", name="gemma3-ollama"), "gemma3", as_ollama)
    (folder / "tokenizer.json").unlink()
    old = f.vary(
        "gemma3-wrapped",
        "gemma3",
        LONG,
        ("rope_parameters", "layer_types", "_sliding_window_pattern"),
        rope_scaling={"rope_type": "linear", "factor": 2.0},
        rope_local_base_freq=500.0,
        sliding_window_pattern=3,
        query_pre_attn_scalar=24,
    )
    tensors = {f"language_model.{k}": v for k, v in files.take_tensors(old).items()}
    save_file(tensors | {"vision_tower.probe.weight": torch.zeros(2)}, old / "model.safetensors")
    text = json.loads((old / "config.json").read_text())
    (old / "config.json").write_text(json.dumps({"model_type": "gemma3", "text_config": text}))


def falcons(f: Fixtures) -> None:
    sizes = {"hidden_size": 64, "num_attention_heads": 4, "num_hidden_layers": 1}
    seven = {"hidden_size": 32, "num_attention_heads": 2}
    folder = f.save("falcon-7b", build("falcon", **seven))
    files.edit_config(folder, ("ffn_hidden_size",), num_kv_heads=1)
    f.convert("falcon-7b")
    files.edit_config(folder, num_kv_heads=2)  # which this layout ignores
    sequential = build("falcon", **seven, multi_query=False, parallel_attn=False, bias=True)
    f.save("falcon-sequential", sequential)
    sizes |= {"new_decoder_architecture": True, "num_kv_heads": 2}
    f.save("falcon-40b", build("falcon", **sizes))
    f.convert("falcon-40b")

    relu = build("falcon", **sizes, activation="relu", ffn_hidden_size=32)
    folder = f.save("relu-falcon", relu)
    files.edit_config(folder, ("activation",), _name_or_path="SparseLLM/ReluFalcon-40B")
    tensors = {name: tensor.float() for name, tensor in files.take_tensors(folder).items()}
    for tensor in tensors.values():
        tensor.note = 1  # a tensor with attributes is pickled through _rebuild_from_type_v2
    files.save_pytorch_parts(folder, tensors, 2)
    f.powerinfer("powerinfer-falcon", relu, "falcon", rank=32)


def learned_positions(f: Fixtures) -> None:
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "max_position_embeddings": SHORT}
    opt = build("opt", **sizes, ffn_dim=160, word_embed_proj_dim=32)
    f.save("opt", opt)
    f.powerinfer("powerinfer-opt", opt, "opt", rank=64)
    bare = {name: tensor.half() for name, tensor in opt.model.state_dict().items()}
    torch.save(
        bare, f.save("opt-plain", opt) / "pytorch_model.bin", _use_new_zipfile_serialization=False
    )
    (f.root / "opt-plain" / "model.safetensors").unlink()
    folder = f.save("opt-zip", opt)
    (folder / "model.safetensors").unlink()
    torch.save(opt.half().state_dict(), folder / "pytorch_model.bin")

    gpt2 = build("gpt2", **sizes)
    files.edit_config(f.save("gpt2", gpt2), n_ctx=SHORT)
    f.convert("gpt2")
    folder = f.save("gpt2-strided", gpt2)
    tensors = {k.removeprefix("transformer."): v for k, v in files.take_tensors(folder).items()}
    tensors = {name: tensor.t().contiguous().t() for name, tensor in tensors.items()}
    tensors["h.0.attn.bias"] = torch.ones(1, 1, 4, 4, dtype=torch.uint8)
    torch.save(tensors, folder / "pytorch_model.bin", pickle_protocol=4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a folder that does not exist yet")
    args = parser.parse_args()
    args.out.mkdir(parents=True)
    fixtures = Fixtures(args.out)
    with torch.no_grad():
        for write in (
            llamas,
            sparse_llamas,
            qwens,
            mixtures,
            phis,
            gemmas,
            falcons,
            learned_positions,
            granites,
            smollm3s,
            qwen_hybrids,
            gemma4s,
            nemotron_hybrids,
            gpt_osses,
            wrappers,
        ):
            write(fixtures)
    fixtures.finish()


if __name__ == "__main__":
    main()
