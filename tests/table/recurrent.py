import numpy as np

from tests.table.convolution import also, normal
from tests.table.entry import NO_TENSORFLOW_GRADIENT, Entry, Refusal

STATE = dict(cs_prev=[2, 2], h_prev=[2, 2])
NO_STATE = dict(cs_prev=[0, 2], h_prev=[0, 2])
WEIGHTS = dict(w=[3, 8], wci=[2], wcf=[2], wco=[2], b=[8])
BAD_LSTM = [
    Refusal(normal(x=[1]), "x must have rank"),
    Refusal(normal(h_prev=[1, 2]), r"h_prev must have shape \(2, -1\)"),
    Refusal(normal(w=[2, 8]), r"w must have shape \(3, 8\)"),
    Refusal(normal(wco=[1]), r"wco must have shape \(2,\)"),
    Refusal(normal(np.float16, b=[8]), "operands of one dtype"),
]


def _with_zeros_at_the_end(op):
    """TensorFlow leaves all outputs but `cs` and `h` uninitialized there."""

    def reference(tf, seq_len_max, **others):
        result = getattr(tf.raw_ops, op)(seq_len_max=seq_len_max, **others)
        counts = np.arange(3)[:, None, None] < int(seq_len_max)
        return tf.nest.map_structure(lambda part: tf.where(counts, part, 0), result)

    return reference


BLOCK_LSTM = Entry(
    "BlockLSTM",
    also(normal(x=[3, 2, 1], **STATE, **WEIGHTS), seq_len_max=np.int64(2), use_peephole=True),
    dict(seq_len_max=np.int64(0)),
    [
        *BAD_LSTM,
        Refusal(dict(seq_len_max=np.int64(4)), "4 is out of range for 3 steps", by_value=True),
    ],
    on_host=[dict(seq_len_max=np.int64(3), cell_clip=0.25)],
    reference=_with_zeros_at_the_end("BlockLSTM"),
    exempt=dict(tensorflow_gradient="TensorFlow's ignores all outputs but cs and h"),
)

ENTRIES = [
    Entry(
        "LSTMBlockCell",
        also(normal(x=[2, 1], **STATE, **WEIGHTS), forget_bias=0.5, cell_clip=0.5),
        normal(x=[0, 1], **NO_STATE),
        BAD_LSTM,
        on_host=[dict(use_peephole=True, cell_clip=-1.0)],
        empty_differs=True,
        exempt=NO_TENSORFLOW_GRADIENT,
    ),
    BLOCK_LSTM,
    BLOCK_LSTM.of_version("BlockLSTMV2", reference=_with_zeros_at_the_end("BlockLSTMV2")),
    Entry(
        "GRUBlockCell",
        normal(x=[2, 1], h_prev=[2, 2], w_ru=[3, 4], w_c=[3, 2], b_ru=[4], b_c=[2]),
        normal(x=[0, 1], h_prev=[0, 2]),
        [*BAD_LSTM[:2], Refusal(normal(w_c=[3, 4]), r"w_c must have shape \(3, 2\)")],
        exempt=NO_TENSORFLOW_GRADIENT,
    ),
]
