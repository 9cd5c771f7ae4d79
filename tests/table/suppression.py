import numpy as np

from tests.table.entry import Entry, Refusal, without_tensorflow_gradient


def boxes(data, *shape):
    """Crowded boxes, some with their corners swapped."""
    corners = data.uniform(0, 0.5, *shape, 2)
    return np.concatenate([corners, corners + data.uniform(-0.2, 0.8, *shape, 2)], -1)


def detections(data):
    return dict(
        boxes=boxes(data, 12),
        scores=data.normal(12),
        max_output_size=4,
        iou_threshold=np.float32(0.2),
        score_threshold=np.float32(-3),
    )


NO_BOXES = dict(boxes=np.zeros((0, 4), np.float32), scores=np.zeros(0, np.float32))
BAD_THRESHOLD = Refusal(dict(iou_threshold=np.float32(2)), "from 0 to 1, got 2", by_value=True)
REFUSED = [
    BAD_THRESHOLD,
    Refusal(dict(boxes=np.zeros((12, 3), np.float32)), "boxes must have shape"),
    Refusal(dict(scores=np.zeros(5, np.float32)), "scores must have shape"),
    Refusal(dict(max_output_size=-1), "max_output_size must be at least 0"),
]
ALL = dict(max_output_size=14, score_threshold=np.float32(-0.5))
PADDED = dict(pad_to_max_output_size=True)

HARD = Entry(
    "NonMaxSuppressionV4",
    detections,
    NO_BOXES,
    REFUSED,
    on_host=[ALL, ALL | PADDED, dict(scores=np.float32([0.0, -0.0, np.nan, -np.inf] * 3))],
    differentiable=False,
    static=PADDED,
)


def _without_threshold(op, iou_threshold):
    def sample(data):
        found = dict(boxes=boxes(data, 12), scores=data.normal(12))
        return dict(found, max_output_size=4, iou_threshold=iou_threshold)

    lowest = dict(scores=np.float32([-1e38] + [np.finfo(np.float32).min] * 11))
    return HARD.of_version(op, sample=sample, on_host=[lowest], static={}, refused=REFUSED[1:])


ENTRIES = [
    HARD,
    _without_threshold("NonMaxSuppression", 0.2),
    _without_threshold("NonMaxSuppressionV2", np.float32(0.2)),
    HARD.of_version("NonMaxSuppressionV3", on_host=[ALL], static={}, refused=REFUSED[1:]),
    Entry(
        "NonMaxSuppressionV5",
        lambda data: detections(data) | dict(soft_nms_sigma=np.float32(0.3)),
        NO_BOXES,
        [Refusal(dict(soft_nms_sigma=np.float32(-1)), "must not be negative", by_value=True)],
        variants=[dict(soft_nms_sigma=np.float32(0))],
        on_host=[ALL, ALL | PADDED | dict(score_threshold=np.float32(0.1))],
        static=PADDED,
    ),
    Entry(
        "NonMaxSuppressionWithOverlaps",
        lambda data: dict(
            overlaps=data.uniform(0, 1, 12, 12),
            scores=data.normal(12),
            max_output_size=3,
            overlap_threshold=np.float32(0.7),
            score_threshold=np.float32(-3),
        ),
        dict(overlaps=np.zeros((0, 0), np.float32), scores=NO_BOXES["scores"], max_output_size=0),
        [Refusal(dict(overlaps=np.zeros((12, 3), np.float32)), "overlaps must have shape")],
        on_host=[ALL],
        differentiable=False,
    ),
    Entry(
        "CombinedNonMaxSuppression",
        lambda data: dict(
            boxes=boxes(data, 2, 7, 3),
            scores=data.uniform(0, 1, 2, 7, 3),
            max_output_size_per_class=2,
            max_total_size=5,
            iou_threshold=np.float32(0.2),
            score_threshold=np.float32(0.3),
        ),
        lambda data: dict(boxes=boxes(data, 2, 0, 3), scores=data.normal(2, 0, 3)),
        [
            BAD_THRESHOLD,
            Refusal(lambda data: dict(boxes=boxes(data, 2, 7, 2)), "1 or 3 classes"),
            Refusal(dict(max_total_size=0), "max_total_size must be at least 1"),
        ],
        on_host=[
            dict(max_total_size=9, pad_per_class=True, clip_boxes=False),
            lambda data: dict(boxes=boxes(data, 2, 7, 1), max_total_size=30),
        ],
    ),
]
ENTRIES = without_tensorflow_gradient(ENTRIES, "NonMaxSuppressionV5", "CombinedNonMaxSuppression")
