"""Small models, with random weights, of each family that oneop.transformers.patch knows."""

import copy
import dataclasses

import torch
import transformers

from oneop.transformers import patch

# Each configuration takes those of these settings that it has.
SMALL = {
    **dict.fromkeys(["d_model", "hidden_size", "hidden_dim", "feature_size", "conv_dim"], 32),
    **dict.fromkeys(["encoder_hidden_dim", "decoder_hidden_dim", "intermediate_size"], 32),
    **dict.fromkeys(["encoder_ffn_dim", "decoder_ffn_dim", "dim_feedforward", "mask_dim"], 32),
    **dict.fromkeys(["encoder_feedforward_dim", "mask_feature_size", "x4_feat_dim"], 32),
    **dict.fromkeys(["encoder_dim_feedforward", "decoder_dim_feedforward"], 32),
    **dict.fromkeys(["text_projection_in_dim", "text_projection_out_dim", "class_embed_dim"], 32),
    **dict.fromkeys(["encoder_attention_heads", "decoder_attention_heads"], 2),
    **dict.fromkeys(["num_attention_heads", "num_key_value_heads", "decoder_num_heads"], 2),
    **dict.fromkeys(["decoder_self_attention_heads", "decoder_cross_attention_heads"], 2),
    **dict.fromkeys(["decoder_layers", "decoder_num_layers", "num_hidden_layers"], 2),
    **dict.fromkeys(["encoder_in_channels", "decoder_in_channels"], (32, 32, 32)),
    "vision_features_channels": (32, 32, 32),
    "encoder_layers": 1,
    "num_queries": 5,
    "group_detr": 1,
    "vocab_size": 50,
    "num_experts": 2,
}


def small(kind, **settings):
    config_class = transformers.CONFIG_MAPPING[kind]
    fields = {field.name for field in dataclasses.fields(config_class)}
    return config_class(**{name: SMALL[name] for name in SMALL.keys() & fields} | settings)


def resnet(first_stage=2):
    stages = list(range(first_stage, 5))
    return small(
        "resnet", embedding_size=8, hidden_sizes=[32] * 4, depths=[1] * 4, out_indices=stages
    )


def swin():
    return small(
        "swin", embed_dim=8, depths=[1] * 3, num_heads=[1] * 3, out_indices=[1, 2, 3], window_size=2
    )


def vit(kind):
    return small(kind, image_size=64, patch_size=16, num_windows=1, out_indices=[1, 2])


def grounding_dino():
    return {"backbone_config": swin(), "text_config": small("bert")}


def with_resnet(first_stage=2, **settings):
    return lambda: {"backbone_config": resnet(first_stage), **settings}


# By model type: the class, the layers that patch() changes, and further settings.
DETECTORS = {
    "deformable_detr": ("DeformableDetrForObjectDetection", 3, with_resnet()),
    "grounding-dino": ("GroundingDinoModel", 3, grounding_dino),
    "mm-grounding-dino": ("MMGroundingDinoModel", 3, grounding_dino),
    "rt_detr": ("RTDetrForObjectDetection", 2, with_resnet()),
    "rt_detr_v2": ("RTDetrV2ForObjectDetection", 2, with_resnet()),
    "d_fine": ("DFineForObjectDetection", 2, with_resnet(decoder_n_points=[3, 6, 3])),
    "deimv2": ("Deimv2ForObjectDetection", 2, with_resnet()),
    "rf_detr": ("RfDetrForObjectDetection", 2, lambda: {"backbone_config": vit("rf_detr_dinov2")}),
    "lw_detr": (
        "LwDetrForObjectDetection",
        2,
        lambda: {"backbone_config": vit("lw_detr_vit"), "projector_scale_factors": [2.0, 0.5]},
    ),
    "omdet-turbo": (
        "OmDetTurboForObjectDetection",
        2,
        lambda: {
            "backbone_config": swin(),
            "text_config": small("clip_text_model", hidden_size=48),
            "encoder_in_channels": (8, 16, 32),
            # transformers leaves out a layer that it then calls, if this equals the hidden size.
            **dict.fromkeys(["class_embed_dim", "text_projection_in_dim"], 48),
            "text_projection_out_dim": 48,
            "apply_layernorm_after_vision_backbone": False,
        },
    ),
    "pp_doclayout_v2": ("PPDocLayoutV2Model", 2, with_resnet()),
    "pp_doclayout_v3": ("PPDocLayoutV3ForObjectDetection", 2, with_resnet(1)),
    "pp_doclayout_v4": ("PPDocLayoutV4ForObjectDetection", 2, with_resnet()),
    "mask2former": ("Mask2FormerForUniversalSegmentation", 1, with_resnet(1)),
    "oneformer": ("OneFormerForUniversalSegmentation", 1, with_resnet(1)),
}
MAMBAS = {
    "mamba": ("MambaForCausalLM", 2, dict),
    "falcon_mamba": ("FalconMambaForCausalLM", 2, dict),
    "jamba": ("JambaForCausalLM", 1, lambda: {"attn_layer_period": 2, "attn_layer_offset": 1}),
    "zamba": (
        "ZambaForCausalLM",
        3,
        lambda: {
            "num_hidden_layers": 3,
            "layers_block_type": ["linear_attention", "hybrid", "hybrid"],
        },
    ),
}
FAMILIES = DETECTORS | MAMBAS
# One family for each way in which a layer reaches the code that is replaced.
ROUTES = ["deformable_detr", "mask2former", "rt_detr_v2", "d_fine", "mamba", "zamba"]


def build(kind, **settings):
    name, _, defaults = FAMILIES[kind]
    model = getattr(transformers, name)(small(kind, **defaults() | settings))
    # Fresh layers sample at pixel centres, with equal weights, and have zeros that hide mistakes.
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += torch.randn_like(parameter) * (0.2 if kind in MAMBAS else 0.03)
    return model.eval()


def pair(kind, **settings):
    original = build(kind, **settings)
    patched = copy.deepcopy(original)
    assert patch(patched) == FAMILIES[kind][1]
    return original, patched


def inputs_for(kind):
    """A batch of two, of which one is padded."""
    tokens = torch.randint(3, 50, (2, 9))
    if kind in MAMBAS:
        mask = torch.ones_like(tokens)
        mask[0, :3] = 0
        return {"input_ids": tokens, "attention_mask": mask}
    pixels = torch.randn(2, 3, 64, 64 if kind in ("rf_detr", "lw_detr") else 96)
    if kind == "omdet-turbo":
        return {
            "pixel_values": pixels,
            "classes_structure": torch.tensor([1, 1]),
            **dict.fromkeys(["classes_input_ids", "tasks_input_ids"], tokens),
            **dict.fromkeys(
                ["classes_attention_mask", "tasks_attention_mask"], torch.ones_like(tokens)
            ),
        }
    mask = torch.ones_like(pixels[:, 0], dtype=torch.long)
    mask[0, :, 48:] = 0
    inputs = {"pixel_values": pixels, "pixel_mask": mask}
    if "dino" in kind:
        inputs["input_ids"] = tokens
    if kind == "oneformer":
        inputs["task_inputs"] = torch.randint(3, (2, 77))
    return inputs


def result_of(model, inputs):
    outputs = model(**inputs)
    names = ("logits", "decoder_class_logits", "masks_queries_logits", "last_hidden_state")
    return next(outputs[name] for name in names if name in outputs)


def error(got, expected):
    return ((got.double() - expected.double()).norm() / expected.double().norm()).item()
