"""Calls of layers, image ops, quantization and samplers."""

import numpy as np

from tests.same_name.call import (
    F32,
    I32,
    IMAGE,
    SIGNED,
    SPARSE,
    U8,
    VOLUME,
    Call,
    X,
    each,
    floats,
)

LABELS, CLASSES = np.float32([[1, 0, 0], [0, 0.5, 0.5]]), np.int64([[1], [0]])
PATH = 4 * np.eye(3, dtype=F32)[[0, 0, 2, 1, 1, 2, 1], None]
BOXES = np.float32([[0, 0, 0.7, 0.7], [0, 0, 0.7, 0.8], [0.4, 0.4, 1, 1]])
ONES, SEED = [1] * 5, [1, 2]
NEEDS_KEY = r"(must be a JAX key|call it as \w+\(key)"

LAYERS = {
    **each("elu l2_loss leaky_relu relu relu6 selu softsign", Call(SIGNED)),
    **each("softmax log_softmax", Call(X), Call(X, 0), Call(X, None)),
    **each(
        "avg_pool max_pool max_pool_with_argmax",
        Call(IMAGE, 3, 2, "SAME"),
        Call(IMAGE, [2, 2], [2, 2], "VALID").refused("an integer or have 4 entries"),
    ),
    **each("avg_pool3d max_pool3d", Call(VOLUME, 2, 1, "SAME")),
    "batch_norm_with_global_normalization": [Call(IMAGE, *X, *SIGNED, 0.1, True)],
    "bias_add": [Call(X, SIGNED[0])],
    "compute_accidental_hits": [Call(CLASSES, np.int64([0, 2]), 1)],
    "conv2d": [
        Call(IMAGE, floats(2, 2, 3, 1), 2, "SAME"),
        Call(IMAGE, floats(2, 2, 3, 1), 1, [[0, 0], [1, 1], [1, 1], [0, 0]]).refused("EXPLICIT"),
    ],
    "conv3d": [Call(VOLUME, floats(2, 2, 2, 1, 1), ONES, "SAME")],
    "ctc_beam_search_decoder": [Call(PATH, [7]), Call(PATH, [7], 100, 1)],
    "ctc_greedy_decoder": [Call(PATH, [7])],
    "ctc_loss": [Call([[1]], PATH, [1], [7]).refused("inputs, labels, sequence_length")],
    "depth_to_space": [Call(floats(1, 1, 1, 8), 2)],
    "dilation2d": [
        Call(IMAGE, floats(2, 2, 3), ONES[:4], "SAME", "NHWC", ONES[:4]).refused("rates, padding")
    ],
    "eye": [Call(2), Call(2, 3, I32)],
    "embedding_lookup_sparse": [Call(X, SPARSE, None), Call(X, SPARSE, SPARSE.with_values(X[0]))],
    "extract_volume_patches": [Call(VOLUME, [1, 2, 1, 1, 1], ONES, "SAME")],
    "in_top_k": [
        Call([1, 0], X, 1).refused(r"\(predictions, targets\)"),
        Call(targets=[1, 0], predictions=X, k=1),
    ],
    "local_response_normalization": [Call(IMAGE)],
    "softmax_cross_entropy_with_logits": [
        Call(LABELS, X).refused("labels=.*logits="),
        Call(labels=LABELS, logits=X).answered_in("loss"),
    ],
    "space_to_depth": [Call(IMAGE, 2)],
    "sparse_softmax_cross_entropy_with_logits": [
        Call([1, 0], X).refused(r"\(features, labels\)"),
        Call(labels=[1, 0], logits=X).refused("features, labels"),
    ],
    "top_k": [Call(X), Call(X, 2)],
}

IMAGES = {
    **each("adjust_contrast adjust_hue adjust_saturation", Call(IMAGE, 0.3)),
    **each("hsv_to_rgb rgb_to_hsv", Call(IMAGE)),
    "combined_non_max_suppression": [Call(BOXES[None, :, None], X.T[None], 2, 3)],
    "crop_and_resize": [Call(IMAGE, BOXES, [0, 0, 0], [2, 2])],
    "draw_bounding_boxes": [Call(IMAGE, BOXES[None], None), Call(IMAGE, BOXES[None], X)],
    "extract_glimpse": [
        Call(IMAGE, [2, 2], [[0.0, 0.5]]),
        Call(IMAGE, [2, 2], [[1.0, 1.0]], centered=False, normalized=False),
        Call(IMAGE, [2, 2], [[-1.0, 0.0]], normalized=False),
        Call(IMAGE, [2, 2], [[0.25, 0.5]], centered=False),
    ],
    "non_max_suppression": [Call(BOXES, X[0], 3).answered_in("selected_indices")],
}

QUANTIZATION = {
    "dequantize": [
        Call(np.uint8([0, 51]), -1.0, 5.0),
        Call(np.uint8([0, 51]), -1.0, 5.0, "SCALED").refused("mode='SCALED'"),
    ],
    "fake_quant_with_min_max_args": [Call(SIGNED), Call(SIGNED, -1, 2)],
    "fake_quant_with_min_max_args_gradient": [Call(X, SIGNED), Call(X, SIGNED, -1, 2)],
    "fake_quant_with_min_max_vars": [Call(SIGNED, -1.0, 2.0)],
    "fake_quant_with_min_max_vars_gradient": [Call(X, SIGNED, -1.0, 2.0)],
    "fake_quant_with_min_max_vars_per_channel": [Call(SIGNED, -X[0], X[1])],
    "fake_quant_with_min_max_vars_per_channel_gradient": [Call(X, SIGNED, -X[0], X[1])],
    "quantize": [
        Call(SIGNED, -1.0, 5.0, U8),
        Call(SIGNED, -1.0, 5.0, U8, "SCALED").refused("mode='SCALED'"),
    ],
    "quantize_and_dequantize": [
        Call([2.0, -1.0], 0.0, 0.0),
        Call(SIGNED, -1.0, 1.0, range_given=True),
        Call(SIGNED, -128.0, 127.0, range_given=True, round_mode="HALF_UP"),
        Call(SIGNED, -1.0, 1.0, False, 4).refused("signed_input=False"),
    ],
    "quantized_concat": [
        Call(0, [np.uint8([1]), np.uint8([2])], [0.0, 0.0], [1.0, 2.0]).refused("concat_dim last")
    ],
}

SAMPLERS = {
    **each(
        "stateless_normal stateless_truncated_normal stateless_uniform",
        Call([2], SEED),
        Call([2], SEED, 1, 3, F32),
    ),
    "stateless_sample_distorted_bounding_box": [Call([8, 8, 3], BOXES[None], SEED, 0.5)],
    "stateless_categorical": [Call(X, 3, SEED)],
    **each(
        "normal truncated_normal uniform",
        Call([2]).refused(NEEDS_KEY),
        Call([2], 1.0, 3.0).refused(NEEDS_KEY),
    ),
    **each("gamma poisson", Call([2], 1.0).refused(NEEDS_KEY)),
    **each(
        "learned_unigram_candidate_sampler log_uniform_candidate_sampler uniform_candidate_sampler",
        Call(CLASSES, 1, 2, True, 3).refused(NEEDS_KEY),
        Call(CLASSES, 1, 2, True, 3, 7).refused(NEEDS_KEY),
    ),
    **each(
        "fractional_avg_pool fractional_max_pool",
        Call(IMAGE, [1, 2, 2, 1], seed=7).refused(NEEDS_KEY),
    ),
    "all_candidate_sampler": [Call(CLASSES, 1, 2, True, 7).refused(NEEDS_KEY)],
    "categorical": [Call(X, 3).refused(NEEDS_KEY), Call(X, 3, I32).refused(NEEDS_KEY)],
    "fixed_unigram_candidate_sampler": [
        Call(CLASSES, 1, 2, True, 3, "", unigrams=[1, 2, 3]).refused(NEEDS_KEY)
    ],
    "random_crop": [Call(X, [1, 2]).refused(NEEDS_KEY), Call(X, [1, 2], 7).refused(NEEDS_KEY)],
    "sample_distorted_bounding_box": [Call([8, 8, 3], BOXES[None], 7).refused(NEEDS_KEY)],
    "shuffle": [Call(X).refused(NEEDS_KEY), Call(X, 7).refused(NEEDS_KEY)],
}

CALLS = LAYERS | IMAGES | QUANTIZATION | SAMPLERS
