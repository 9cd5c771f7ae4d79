import jax
import numpy as np
import pytest

import jaxops as ops
from tests.support import assert_close, call_tensorflow, tensorflow
from tests.table.entry import Data
from tests.table.suppression import boxes


def test_negative_coordinates_are_like_any_others(run):
    shifted = np.float32([[0, 0, 2, 2], [0, 0, 2, 2.1], [5, 5, 6, 6]]) - 10
    indices, count = run(
        lambda boxes, scores: ops.image.non_max_suppression(boxes, scores, 3),
        shifted,
        np.float32([0.2, 0.9, 0.5]),
    )
    assert (indices[:count].tolist(), count) == ([1, 2], 2)
    assert set(indices[2:].tolist()) <= {-1}


@pytest.mark.parametrize("limit", [150, 5000])
def test_many_tiles_with_tied_scores_and_overlaps_at_the_threshold(limit):
    data = Data(0)
    arguments = dict(
        boxes=np.round(boxes(data, 4500) * 10) * np.float32(0.1),
        scores=np.round(data.normal(4500), 1),
        max_output_size=limit,
        iou_threshold=0.5,
        score_threshold=-2.0,
    )
    want = tensorflow().raw_ops.NonMaxSuppressionV3(**arguments).numpy()
    assert_close(ops.raw_ops.NonMaxSuppressionV3(**arguments), want)


def test_in_a_chain_every_other_box_stays():
    left = np.arange(300, dtype=np.float32)
    chain = np.stack([0 * left, left, 0 * left + 1, left + 4], 1)
    kept = ops.image.non_max_suppression(chain, -left, 300).selected_indices
    assert kept.tolist() == list(range(0, 300, 2))


def test_classes_keep_their_quota_across_tiles():
    data = Data(0)
    scores = data.uniform(0, 1, 2, 400, 3) + np.float32([0, 0.5, 1])
    arguments = (boxes(data, 2, 400, 1), scores, 60, 170)
    want = tensorflow().image.combined_non_max_suppression(*arguments)
    assert_close(list(ops.combined_non_max_suppression(*arguments)), [w.numpy() for w in want])


def test_combined_keeps_scores_below_minus_one():
    found = ops.combined_non_max_suppression([[[[0, 0, 1.0, 1]]]], [[[-5.0, -np.inf]]], 1, 1)
    assert (found.nmsed_scores, found.valid_detections) == (-5, 1)


@pytest.mark.cpu_form
@pytest.mark.parametrize("sigma", [0.0, 0.5])
def test_20000_boxes_need_no_square_array(sigma):
    def kept(boxes, scores):
        return ops.non_max_suppression_v5(boxes, scores, 20_000, soft_nms_sigma=sigma)

    compiled = jax.jit(kept).lower(boxes(Data(0), 20_000), Data(0).normal(20_000)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 20_000**2 / 8


@pytest.mark.parametrize("spread", [0.01, 50], ids=["all boxes matter", "the best suffice"])
def test_soft_suppression_of_many_more_boxes_than_picks(spread):
    data = Data(0)
    corners = data.uniform(0, spread, 200, 2)
    arguments = dict(
        boxes=np.concatenate([corners, corners + data.uniform(1, 9, 200, 2)], axis=1),
        scores=data.uniform(0.9, 1, 200),
        max_output_size=6,
        iou_threshold=1.0,
        score_threshold=0.0,
        soft_nms_sigma=0.1,
    )
    ours = ops.raw_ops.NonMaxSuppressionV5(**arguments)
    assert_close(list(ours), call_tensorflow("NonMaxSuppressionV5", arguments))
