import numpy as np

import jaxops as ops
from tests.table.entry import Entry, Refusal

_FLOAT = np.dtype(np.float32)
_READ = dict(element_shape=(2,), element_dtype=_FLOAT)
_OTHER_SHAPE = Refusal(dict(element_shape=(3,)), r"must have shape \[3\], got \[2\]")
_OTHER_TYPE = Refusal(dict(element_dtype=np.int32), "holds float32, not int32")
_NO_LIST = Refusal(dict(input_handle=np.ones(2)), "input_handle must be a TensorList")
_NO_ARRAY = Refusal(dict(handle=np.ones(2)), "handle must be a TensorList")
_UNFIT = r"each element must have shape \[2\], got \[3\]"


def _list(d, size=3, shape=(2,)):
    return ops.tensor_list_from_tensor(d.normal(size, *shape), shape, capacity=5)


def _of_list(size=3, shape=(2,), **more):
    return lambda d: dict(input_handle=_list(d, size, shape), **more)


def _of_array(size=3, **more):
    def sample(d):
        array = ops.tensor_array(size, _FLOAT, element_shape=(2,), dynamic_size=True, capacity=5)
        handle = ops.tensor_array_unpack(array, d.normal(min(size, 2), 2))
        return dict(handle=handle, flow_in=0.0, **more)

    return sample


def _with(sample, **shapes):
    return lambda d: sample(d) | {name: d.normal(*shape) for name, shape in shapes.items()}


def _thin(op, sample, *refused, **options):
    return Entry(op, sample, empty={}, refused=refused, **options)


def _filling(op, sample, *refused, **options):
    """Differences would also move the empty slots, which only ever hold zeros."""
    return _thin(op, sample, *refused, straight_through=True, **options)


def _slopeless(op, sample, *refused):
    return _thin(op, sample, *refused, differentiable=False)


def _made(op, sample, *refused):
    return Entry(op, lambda _: sample, empty={}, refused=refused, role="constructor")


def _at(name, index, message):
    return Refusal({name: np.array(index, np.int32)}, message, by_value=True)


def _accumulator(d):
    handle = ops.train.conditional_accumulator(_FLOAT, (2,))
    for gradient in d.normal(2, 2):
        handle = ops.train.accumulator_apply_gradient(handle, 0, gradient)
    return handle


def _optional(d):
    return ops.data.optional_from_value([d.normal(2), d.integers(0, 9, dtype=np.int32)])


_LISTS = [
    _made(
        "EmptyTensorList",
        dict(max_num_elements=3, **_READ),
        Refusal(dict(max_num_elements=-1), "needs capacity="),
        Refusal(dict(capacity=4), "differs from max_num_elements=3"),
        Refusal(dict(element_shape=2), "element_shape must list sizes"),
    ),
    _made(
        "TensorListReserve",
        dict(num_elements=3, **_READ),
        Refusal(dict(num_elements=-1), "must be at least 0"),
        Refusal(dict(capacity=2), "from 0 to the capacity of 2, got 3"),
    ),
    _thin(
        "TensorListFromTensor",
        _with(lambda _: dict(element_shape=(2,)), tensor=(3, 2)),
        Refusal(dict(tensor=np.ones((3, 3))), _UNFIT),
        Refusal(dict(tensor=1.0), "rank 1 or more"),
        static=dict(capacity=5),
        batch=("tensor",),
    ),
    _thin(
        "TensorListScatter",
        _with(lambda _: dict(indices=(3, 0), element_shape=-1), tensor=(2, 2)),
        Refusal(dict(indices=(3, -1)), "index -1 is out of range"),
        Refusal(dict(indices=(3,)), "expected 1 rows"),
    ),
    _thin(
        "TensorListScatterV2",
        _with(lambda _: dict(indices=(3, 0), element_shape=-1, num_elements=4), tensor=(2, 2)),
        Refusal(dict(num_elements=3, capacity=9), "index 3 is out of range"),
    ),
    _thin(
        "TensorListSplit",
        _with(lambda _: dict(element_shape=-1, lengths=(2, 0, 3)), tensor=(5, 2)),
        Refusal(dict(lengths=(2, 2)), "add up to 4, but there are 5 rows"),
        Refusal(dict(lengths=(6, -1)), "must be at least 0"),
        Refusal(dict(element_shape=(2, 2)), r"must have shape \[2, 2\]"),
    ),
    Entry(
        "TensorListPushBack",
        _with(_of_list(), tensor=(2,)),
        empty=_with(_of_list(shape=(0,)), tensor=(0,)),
        refused=[
            Refusal(_of_list(5), "the list is full, at its capacity of 5", by_value=True),
            Refusal(dict(tensor=np.ones(3, _FLOAT)), _UNFIT),
            Refusal(dict(tensor=np.ones(2, np.int32)), "one dtype"),
            _NO_LIST,
        ],
        # Differences would also move the empty slots, which only ever hold zeros.
        straight_through=True,
    ),
    _filling(
        "TensorListPushBackBatch",
        lambda d: dict(input_handles=[_list(d), _list(d, 1)], tensor=d.normal(2, 2)),
        Refusal(dict(tensor=np.ones((3, 2), _FLOAT)), "expected 2 rows, one for each list"),
        Refusal(lambda d: dict(input_handles=_list(d)), "must be a sequence of lists"),
    ),
    Entry(
        "TensorListPopBack",
        _of_list(**_READ),
        empty=_of_list(shape=(0,), element_shape=-1),
        refused=[Refusal(_of_list(0), "list is empty", by_value=True), _OTHER_SHAPE, _OTHER_TYPE],
    ),
    _thin(
        "TensorListGetItem",
        _of_list(index=np.int32(1), **_READ),
        _at("index", 3, "index 3 is out of range"),
        Refusal(dict(index=(1,)), "index must be a scalar"),
    ),
    _thin(
        "TensorListSetItem",
        _with(_of_list(index=np.int32(1)), item=(2,)),
        _at("index", 3, "index 3 is out of range"),
        Refusal(dict(index=5, resize_if_index_out_of_bounds=True), "for a capacity of 5"),
    ),
    _thin(
        "TensorListGather",
        _of_list(indices=np.array([2, 0, 2]), **_READ),
        _at("indices", [2, -1, 0], "index -1 is out of range"),
        _OTHER_SHAPE,
    ),
    Entry(
        "TensorListScatterIntoExistingList",
        _with(_of_list(indices=np.array([4, 0, 4])), tensor=(3, 2)),
        empty=_with(lambda _: dict(indices=np.zeros(0, int)), tensor=(0, 2)),
        refused=[
            _at("indices", [0, 1, 5], "index 5 is out of range for a capacity of 5"),
            Refusal(dict(indices=(1,)), "expected 1 rows"),
        ],
    ),
    _thin(
        "TensorListStack",
        _of_list(**_READ),
        Refusal(dict(num_elements=2), "expected 2 elements, got 3"),
        Refusal(
            lambda d: dict(input_handle=ops.tensor_list_split(d.normal(3), -1, (2, 1))),
            r"must have shape \[2\], got \[1\]",
        ),
    ),
    _thin(
        "TensorListConcat",
        _of_list(element_dtype=_FLOAT),
        Refusal(_of_list(shape=()), "the elements are scalars"),
    ),
    Entry(
        "TensorListConcatV2",
        _of_list(leading_dims=(), **_READ),
        empty=_of_list(0),
        refused=[
            Refusal(dict(leading_dims=(1, -1)), "leading_dims must be at least 0"),
            Refusal(
                lambda _: dict(
                    input_handle=ops.tensor_list_reserve(-1, 1, _FLOAT), element_shape=-1
                ),
                "give a full element_shape",
            ),
        ],
    ),
    _thin(
        "TensorListConcatLists",
        lambda d: dict(input_a=_list(d), input_b=_list(d, 2), element_dtype=_FLOAT),
        Refusal(lambda d: dict(input_b=_list(d, shape=(3,))), r"must have shape \[2\], got \[3\]"),
        Refusal(lambda d: dict(input_a=[_list(d)], input_b=[]), "expected pairs of lists"),
        _OTHER_TYPE,
    ),
    _thin(
        "TensorListResize",
        lambda d: dict(input_handle=_list(d), size=np.int32(1)),
        _at("size", 6, "from 0 to the capacity of 5, got 6"),
        Refusal(lambda _: dict(input_handle=ops.tensor_array(2, _FLOAT)), "keeps its size"),
    ),
    _slopeless("TensorListLength", _of_list(), _NO_LIST),
    _slopeless(
        "TensorListElementShape",
        _of_list(shape_type=np.int32),
        Refusal(dict(shape_type=_FLOAT), "int32 or int64"),
    ),
]

_ARRAYS = [
    _made(
        "TensorArrayV3",
        dict(size=3, dtype=_FLOAT),
        Refusal(dict(dynamic_size=True), "and capacity= need each other"),
        Refusal(dict(size=-1), "size must be at least 0"),
    ),
    _filling(
        "TensorArrayWriteV3",
        _with(_of_array(index=np.int32(4)), value=(2,)),
        _at("index", 1, "element 1 is written twice"),
        _at("index", 5, "index 5 is out of range"),
        Refusal(dict(value=np.ones(3, _FLOAT)), _UNFIT),
    ),
    _thin(
        "TensorArrayReadV3",
        _of_array(index=np.int32(2), dtype=_FLOAT),
        Refusal(dict(index=3), "index 3 is out of range"),
        Refusal(dict(dtype=np.int32), "holds float32, not int32"),
    ),
    _thin("TensorArrayGatherV3", _of_array(indices=(2, 0), dtype=_FLOAT), _OTHER_SHAPE),
    _filling(
        "TensorArrayScatterV3",
        _with(_of_array(indices=np.array([4, 2])), value=(2, 2)),
        _at("indices", [3, 3], "element 3 is written twice"),
    ),
    _thin("TensorArrayPack", _of_array(dtype=_FLOAT), _OTHER_SHAPE),
    _filling(
        "TensorArrayUnpack",
        _with(_of_array(0), value=(2, 2)),
        Refusal(_of_array(), "element 0 is written twice"),
        batch=("value",),
    ),
    _thin(
        "TensorArrayConcatV3",
        _of_array(dtype=_FLOAT),
        Refusal(dict(element_shape_except0=(2,)), "must have shape"),
    ),
    _filling(
        "TensorArraySplitV3",
        _with(_of_array(0, lengths=(2, 2)), value=(4,)),
        Refusal(_of_array(), "2 lengths are too few for 3 elements", by_value=True),
    ),
    _slopeless("TensorArraySizeV3", _of_array(), _NO_ARRAY),
    _slopeless("TensorArrayCloseV3", lambda d: dict(handle=_list(d)), _NO_ARRAY),
    _slopeless(
        "TensorArrayGradV3",
        _of_array(source="gradients"),
        Refusal(lambda _: dict(handle=ops.tensor_array(1, bytes)), "must be a numeric type"),
    ),
    _slopeless(
        "TensorArrayGradWithShape",
        _of_array(source="gradients", shape_to_prepend=(3,)),
        Refusal(
            lambda d: dict(handle=ops.tensor_list_split(d.normal(3), -1, (2, 1))),
            "differ in their first size",
        ),
    ),
]

_ACCUMULATORS = [
    _made(
        "ConditionalAccumulator",
        dict(dtype=_FLOAT, shape=(2,)),
        Refusal(dict(reduction_type="MAX"), "reduction_type must be one of"),
        Refusal(dict(dtype=np.int32), "dtype must be"),
    ),
    Entry(
        "AccumulatorApplyGradient",
        lambda d: dict(handle=_accumulator(d), local_step=np.int32(0), gradient=d.normal(2)),
        empty=lambda d: dict(
            handle=ops.train.conditional_accumulator(_FLOAT, None), gradient=d.normal(0, 2)
        ),
        refused=[
            Refusal(dict(gradient=np.ones(3, _FLOAT)), r"must have shape \(2,\)"),
            Refusal(dict(gradient=np.ones(2, np.float16)), "one dtype"),
        ],
    ),
    Entry(
        "AccumulatorTakeGradient",
        lambda d: dict(handle=_accumulator(d), num_required=np.int32(2), dtype=_FLOAT),
        empty={},
        refused=[
            _at("num_required", 3, "3 gradients are required, and the accumulator has 2"),
            _at("num_required", 0, "must be at least 1"),
        ],
    ),
    *(
        _thin(
            name,
            lambda d, more=more: dict(handle=_accumulator(d), **more),
            Refusal(dict(handle=None), "handle must be an accumulator"),
            differentiable=bool(more),
        )
        for name, more in [
            ("AccumulatorNumAccumulated", {}),
            ("AccumulatorSetGlobalStep", dict(new_global_step=3)),
        ]
    ),
]

_OPTIONALS = [
    _thin(
        "OptionalFromValue",
        lambda d: dict(components=[d.normal(2)]),
        Refusal(dict(components=[]), "at least one tensor"),
        Refusal(dict(components=np.ones(2)), "must be a list of tensors"),
    ),
    _made("OptionalNone", {}, Refusal(dict(like=[1.0]), "unknown arguments")),
    _slopeless(
        "OptionalHasValue",
        lambda d: dict(optional=_optional(d)),
        Refusal(dict(optional=None), "optional must be"),
    ),
    Entry(
        "OptionalGetValue",
        lambda d: dict(optional=_optional(d), output_types=None, output_shapes=((None,), ())),
        empty={},
        refused=[
            Refusal(
                lambda d: dict(optional=ops.data.optional_none(like=_optional(d).components)),
                "the optional has no value",
                by_value=True,
            ),
            Refusal(lambda _: dict(optional=ops.data.optional_none()), "the optional has no value"),
            Refusal(dict(output_types=(_FLOAT, _FLOAT)), "component 1 holds int32, not float32"),
            Refusal(dict(output_shapes=((3,), ())), r"component 0 must have shape \(3,\)"),
            Refusal(dict(output_shapes=((2,),)), "must describe 2 components"),
        ],
    ),
]

ENTRIES = [*_LISTS, *_ARRAYS, *_ACCUMULATORS, *_OPTIONALS]
