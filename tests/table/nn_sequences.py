import numpy as np

from tests.table.entry import Entry, Refusal, without_tensorflow_gradient

f32, i32 = np.float32, np.int32
BAD_FRAMES = [
    Refusal(dict(sequence_length=i32([5, 3])), "must be from 0 to 4, got 5", by_value=True),
    Refusal(dict(sequence_length=i32([-1, 3])), "must be from 0 to 4, got -1"),
    Refusal(dict(sequence_length=i32([3])), r"sequence_length must have shape \(2,\)"),
    Refusal(dict(inputs=np.zeros((0, 2, 4), f32)), "inputs must not be empty"),
    Refusal(dict(inputs=np.zeros((2, 4), f32)), "inputs must have rank 3"),
]
NO_FRAMES = dict(sequence_length=i32([0, 0]))


def _frames(d):
    return dict(inputs=d.normal(4, 2, 4), sequence_length=i32([4, 3]))


def _labels(*values):
    return dict(labels_indices=np.int64([[0, 0], [0, 1], [1, 0]]), labels_values=i32(values))


def _loss(tf, **arguments):
    """TensorFlow drops what flows into `gradient`. `tests/nn` compares the loss's gradient."""
    return tf.nest.map_structure(tf.stop_gradient, tf.raw_ops.CTCLoss(**arguments))


def _loss_with_blank_first(tf, inputs, labels_values, **others):
    """TensorFlow has this kernel only for a GPU."""
    labels = (labels_values - 1) % inputs.shape[2]
    result = tf.raw_ops.CTCLoss(inputs=tf.roll(inputs, -1, 2), labels_values=labels, **others)
    return result._replace(gradient=tf.roll(result.gradient, 1, 2))


def _sampler(op, refused=(), **options):
    def sample(d):
        key = d.integers(0, 2**32, 2, dtype=np.uint32)
        sizes = dict(num_true=2, num_sampled=3, unique=True, range_max=4)
        return dict(key=key, true_classes=d.integers(0, 4, 3, 2), **sizes, **options)

    refused = [
        Refusal(dict(true_classes=np.full((3, 2), 9)), "class 9 is out of range"),
        Refusal(dict(num_sampled=5), "cannot sample 5 unique classes out of 4"),
        *refused,
    ]
    empty = dict(true_classes=np.zeros((0, 2), np.int64), unique=False)
    return dict(op=op, sample=sample, empty=empty, refused=refused, role="random")


_SPARSE_RESULT = dict(
    symbolic="a SparseTensor's shape is static, so tests/nn exports the labels as a dense array"
)
CTC_LOSS = Entry(
    "CTCLoss",
    lambda d: _frames(d) | _labels(1, 1, 0),
    dict(NO_FRAMES, ignore_longer_outputs_than_inputs=True),
    [
        *BAD_FRAMES,
        Refusal(_labels(1, 1, -1), "example 1 has a negative label", by_value=True),
        Refusal(_labels(3, 1, 0), "example 0 has a label after a blank", by_value=True),
        Refusal(dict(sequence_length=i32([1, 3])), "2 labels do not fit 1", by_value=True),
        Refusal(dict(labels_indices=[[0, 0], [0, 1], [0, 2]]), "example 1 has no labels"),
        Refusal(dict(labels_indices=[[0, 0], [0, 0], [1, 0]]), "must not repeat an index"),
    ],
    on_host=[
        dict(_labels(1, 1, 3), sequence_length=i32([2, 3])),
        dict(preprocess_collapse_repeated=True),
        dict(ctc_merge_repeated=False),
    ],
    reference=_loss,
)

ENTRIES = [
    CTC_LOSS,
    CTC_LOSS.of_version(
        "CTCLossV2",
        sample=lambda d: _frames(d) | _labels(3, 3, 1),
        refused=[*BAD_FRAMES[1:], Refusal(_labels(0, 1, 1), "example 0 has a label after a blank")],
        on_host=[_labels(2, 1, 0)],
        reference=_loss_with_blank_first,
    ),
    Entry(
        "CTCGreedyDecoder",
        _frames,
        NO_FRAMES,
        [*BAD_FRAMES, Refusal(dict(blank_index=4), "blank_index must be from -4 to 3")],
        on_host=[lambda d: dict(inputs=d.normal(4, 2, 2), merge_repeated=True, blank_index=0)],
        widens=True,
        exempt=_SPARSE_RESULT,
    ),
    Entry(
        "CTCBeamSearchDecoder",
        lambda d: dict(_frames(d), beam_width=3, top_paths=2),
        dict(NO_FRAMES, top_paths=1),
        [
            *BAD_FRAMES,
            Refusal(dict(top_paths=4), "top_paths must be from 1 to 3"),
            Refusal(NO_FRAMES, "an example has only 1 paths"),
        ],
        widens=True,
        exempt=_SPARSE_RESULT,
    ),
    Entry(
        **_sampler(
            "FixedUnigramCandidateSampler",
            [
                Refusal(dict(unigrams=[]), "either vocab_file or unigrams, got neither"),
                Refusal(dict(unigrams=[1, 2, -3, 4]), "must be finite and not negative"),
                Refusal(dict(unigrams=[1, 0, 0, 4]), "needs 3 or more classes with a chance"),
                Refusal(dict(num_reserved_ids=1), "range_max must be the 5 classes given"),
                Refusal(dict(shard=1), "shard must be from 0 to 0"),
            ],
            unigrams=[1.0, 2.0, 3.0, 4.0],
        ),
        differentiable=False,
    ),
    Entry(**_sampler("LearnedUnigramCandidateSampler"), differentiable=False),
    Entry(
        "ComputeAccidentalHits",
        lambda d: dict(
            true_classes=d.integers(0, 4, 3, 2),
            sampled_candidates=np.int64([3, 2, 3, 0]),
            num_true=2,
        ),
        dict(sampled_candidates=np.int64([])),
        [
            Refusal(dict(num_true=3), r"true_classes must have shape \(-1, 3\)"),
            Refusal(dict(sampled_candidates=[[1]]), "sampled_candidates must have shape"),
        ],
        differentiable=False,
        batch=("true_classes",),
    ),
]
ENTRIES = without_tensorflow_gradient(
    ENTRIES, "CTCLoss", "CTCGreedyDecoder", "CTCBeamSearchDecoder"
)
