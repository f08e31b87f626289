"""Converts Hugging Face safetensors to CTranslate2's format with numpy alone."""

from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)
import numpy as np
from ctranslate2 import specs
from safetensors.numpy import load_file
from tokenizers import Tokenizer

Weights = dict[str, Any]


def convert(folder: Path, config: dict[str, Any], quantization: str | None, target: Path) -> None:
    spec = {"bert": _bert, "llama": _llama}[config["model_type"]](config, _weights(folder))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    vocabulary = [tokenizer.id_to_token(i) or f"<{i}>" for i in range(config["vocab_size"])]
    spec.register_vocabulary(vocabulary)
    # The format requires these, but the tokenizer adds all special tokens itself.
    spec.config.unk_token = spec.config.bos_token = spec.config.eos_token = vocabulary[0]
    spec.validate()
    spec.optimize(quantization)
    spec.save(str(target))


def _weights(folder: Path) -> Weights:
    return {
        name.removeprefix("bert.").removeprefix("model."): tensor.astype(np.float32)
        for file in folder.glob("model*.safetensors")
        for name, tensor in load_file(file).items()
    }


def _linear(spec: Any, weights: Weights, *names: str) -> None:
    spec.weight = np.concatenate([weights[f"{name}.weight"] for name in names])
    if f"{names[0]}.bias" in weights:
        spec.bias = np.concatenate([weights[f"{name}.bias"] for name in names])


def _norm(spec: Any, weights: Weights, name: str) -> None:
    spec.gamma = weights[f"{name}.weight"]
    if f"{name}.bias" in weights:
        spec.beta = weights[f"{name}.bias"]


def _bert(config: dict[str, Any], weights: Weights) -> Any:
    encoder = specs.TransformerEncoderSpec(
        config["num_hidden_layers"],
        config["num_attention_heads"],
        pre_norm=False,
        activation=specs.Activation.GELU,
        layernorm_embedding=True,
    )
    encoder.scale_embeddings = False
    encoder.embeddings[0].weight = weights["embeddings.word_embeddings.weight"]
    # A single text has token type 0 throughout, so that embedding folds into the positions.
    encoder.position_encodings.encodings = (
        weights["embeddings.position_embeddings.weight"]
        + weights["embeddings.token_type_embeddings.weight"][0]
    )
    _norm(encoder.layernorm_embedding, weights, "embeddings.LayerNorm")
    for index, layer in enumerate(encoder.layer):
        at, attention = f"encoder.layer.{index}", layer.self_attention
        _linear(
            attention.linear[0],
            weights,
            *(f"{at}.attention.self.{p}" for p in ("query", "key", "value")),
        )
        _linear(attention.linear[1], weights, f"{at}.attention.output.dense")
        _norm(attention.layer_norm, weights, f"{at}.attention.output.LayerNorm")
        _linear(layer.ffn.linear_0, weights, f"{at}.intermediate.dense")
        _linear(layer.ffn.linear_1, weights, f"{at}.output.dense")
        _norm(layer.ffn.layer_norm, weights, f"{at}.output.LayerNorm")
    spec = specs.TransformerEncoderModelSpec(encoder)
    spec.config.layer_norm_epsilon = config["layer_norm_eps"]
    return spec


def _llama(config: dict[str, Any], weights: Weights) -> Any:
    spec = specs.TransformerDecoderModelSpec.from_config(
        config["num_hidden_layers"],
        config["num_attention_heads"],
        num_heads_kv=config["num_key_value_heads"],
        activation=specs.Activation.SWISH,
        ffn_glu=True,
        rms_norm=True,
        rotary_dim=0,
        rotary_interleave=False,
        rotary_base=config["rope_theta"],
    )
    decoder = spec.decoder
    decoder.scale_embeddings = False
    decoder.embeddings.weight = weights["embed_tokens.weight"]
    _linear(
        decoder.projection, weights, "lm_head" if "lm_head.weight" in weights else "embed_tokens"
    )
    _norm(decoder.layer_norm, weights, "norm")
    for index, layer in enumerate(decoder.layer):
        at, attention = f"layers.{index}", layer.self_attention
        _norm(attention.layer_norm, weights, f"{at}.input_layernorm")
        _linear(attention.linear[0], weights, *(f"{at}.self_attn.{p}_proj" for p in "qkv"))
        _linear(attention.linear[1], weights, f"{at}.self_attn.o_proj")
        _norm(layer.ffn.layer_norm, weights, f"{at}.post_attention_layernorm")
        _linear(layer.ffn.linear_0, weights, f"{at}.mlp.gate_proj")
        _linear(layer.ffn.linear_0_noact, weights, f"{at}.mlp.up_proj")
        _linear(layer.ffn.linear_1, weights, f"{at}.mlp.down_proj")
    spec.config.layer_norm_epsilon = config["rms_norm_eps"]
    return spec
