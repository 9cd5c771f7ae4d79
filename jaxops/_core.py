"""The ops that stand at the top level, which load together on first use.

`x as x` tells editors and type checkers that a name is exported.
"""

from jaxops._src.array.blocks import (
    batch_to_space as batch_to_space,
    batch_to_space_nd as batch_to_space_nd,
    space_to_batch as space_to_batch,
    space_to_batch_nd as space_to_batch_nd,
)
from jaxops._src.array.creation import (
    constant as constant,
    empty as empty,
    fill as fill,
    linspace as linspace,
    one_hot as one_hot,
    ones as ones,
    ones_like as ones_like,
    range as range,
    sequence_mask as sequence_mask,
    zeros as zeros,
    zeros_like as zeros_like,
)
from jaxops._src.array.distinct import (
    ListDiff as ListDiff,
    Unique as Unique,
    UniqueWithCounts as UniqueWithCounts,
    set_diff1d as set_diff1d,
    unique as unique,
    unique_with_counts as unique_with_counts,
)
from jaxops._src.array.gathering import gather as gather, gather_nd as gather_nd
from jaxops._src.array.identities import (
    deep_copy as deep_copy,
    ensure_shape as ensure_shape,
    guarantee_const as guarantee_const,
    identity as identity,
    identity_n as identity_n,
    snapshot as snapshot,
    stop_gradient as stop_gradient,
)
from jaxops._src.array.joining import (
    concat as concat,
    parallel_concat as parallel_concat,
    split as split,
    split_v as split_v,
    stack as stack,
    unstack as unstack,
)
from jaxops._src.array.padding import (
    mirror_pad as mirror_pad,
    mirror_pad_grad as mirror_pad_grad,
    pad as pad,
)
from jaxops._src.array.partitions import (
    dynamic_partition as dynamic_partition,
    dynamic_stitch as dynamic_stitch,
    parallel_dynamic_stitch as parallel_dynamic_stitch,
)
from jaxops._src.array.reordering import (
    invert_permutation as invert_permutation,
    reverse as reverse,
    reverse_sequence as reverse_sequence,
    roll as roll,
)
from jaxops._src.array.reshaping import (
    broadcast_to as broadcast_to,
    expand_dims as expand_dims,
    reshape as reshape,
    squeeze as squeeze,
    tile as tile,
)
from jaxops._src.array.scattering import (
    inplace_add as inplace_add,
    inplace_sub as inplace_sub,
    inplace_update as inplace_update,
    scatter_nd as scatter_nd,
    scatter_nd_non_aliasing_add as scatter_nd_non_aliasing_add,
    tensor_scatter_add as tensor_scatter_add,
    tensor_scatter_max as tensor_scatter_max,
    tensor_scatter_min as tensor_scatter_min,
    tensor_scatter_nd_add as tensor_scatter_nd_add,
    tensor_scatter_nd_max as tensor_scatter_nd_max,
    tensor_scatter_nd_min as tensor_scatter_nd_min,
    tensor_scatter_nd_sub as tensor_scatter_nd_sub,
    tensor_scatter_nd_update as tensor_scatter_nd_update,
    tensor_scatter_sub as tensor_scatter_sub,
    tensor_scatter_update as tensor_scatter_update,
)
from jaxops._src.array.search import searchsorted as searchsorted, where as where
from jaxops._src.array.shapes import (
    BroadcastAxes as BroadcastAxes,
    broadcast_dynamic_shape as broadcast_dynamic_shape,
    broadcast_gradient_args as broadcast_gradient_args,
    concat_offset as concat_offset,
    rank as rank,
    shape as shape,
    shape_n as shape_n,
    size as size,
    unravel_index as unravel_index,
)
from jaxops._src.array.slicing import (
    slice as slice,
    strided_slice as strided_slice,
    strided_slice_grad as strided_slice_grad,
    tensor_strided_slice_update as tensor_strided_slice_update,
)
from jaxops._src.graph.batching import (
    Batched as Batched,
    batch as batch,
    unbatch as unbatch,
    unbatch_grad as unbatch_grad,
)
from jaxops._src.graph.control import (
    Branch as Branch,
    Merged as Merged,
    Switched as Switched,
    loop_cond as loop_cond,
    merge as merge,
    next_iteration as next_iteration,
    ref_next_iteration as ref_next_iteration,
    ref_select as ref_select,
    ref_switch as ref_switch,
    switch_cond as switch_cond,
)
from jaxops._src.graph.effects import (
    abort as abort,
    assert_that as assert_that,
    print as print,
    timestamp as timestamp,
)
from jaxops._src.graph.feeds import (
    delete_session_tensor as delete_session_tensor,
    get_session_handle as get_session_handle,
    get_session_tensor as get_session_tensor,
    placeholder as placeholder,
    placeholder_with_default as placeholder_with_default,
)
from jaxops._src.image.drawing import draw_bounding_boxes_v2 as draw_bounding_boxes_v2
from jaxops._src.image.scaling import scale_and_translate as scale_and_translate
from jaxops._src.image.suppression import (
    Detections as Detections,
    ScoredSelection as ScoredSelection,
    combined_non_max_suppression as combined_non_max_suppression,
    non_max_suppression_v5 as non_max_suppression_v5,
)
from jaxops._src.io.raw_bytes import decode_padded_raw as decode_padded_raw
from jaxops._src.io.whole_files import immutable_const as immutable_const
from jaxops._src.linalg.diagonals import (
    matrix_diag_part_v2 as matrix_diag_part_v2,
    matrix_diag_v2 as matrix_diag_v2,
    matrix_set_diag_v2 as matrix_set_diag_v2,
)
from jaxops._src.linalg.einsum import einsum as einsum
from jaxops._src.linalg.factorizations import Lu as Lu, lu as lu
from jaxops._src.linalg.products import batch_matmul_v2 as batch_matmul_v2, matmul as matmul
from jaxops._src.linalg.transposition import transpose as transpose
from jaxops._src.math.approximate import ApproxTopK as ApproxTopK, approx_top_k as approx_top_k
from jaxops._src.math.arithmetic import (
    add as add,
    add_n as add_n,
    mul_no_nan as mul_no_nan,
    multiply as multiply,
    negative as negative,
    pow as pow,
    square as square,
    subtract as subtract,
)
from jaxops._src.math.casts import bitcast as bitcast, cast as cast, to_bool as to_bool
from jaxops._src.math.comparison import (
    bucketize as bucketize,
    equal as equal,
    greater as greater,
    greater_equal as greater_equal,
    less as less,
    less_equal as less_equal,
    logical_and as logical_and,
    logical_not as logical_not,
    logical_or as logical_or,
    not_equal as not_equal,
)
from jaxops._src.math.counting import histogram_fixed_width as histogram_fixed_width
from jaxops._src.math.cumulative import cumsum as cumsum
from jaxops._src.math.division import (
    divide as divide,
    realdiv as realdiv,
    truediv as truediv,
    truncatediv as truncatediv,
    truncatemod as truncatemod,
)
from jaxops._src.math.exponential import exp as exp, sigmoid as sigmoid, sqrt as sqrt
from jaxops._src.math.floats import floor as floor, next_after as next_after, round as round
from jaxops._src.math.parts import abs as abs, complex as complex, sign as sign
from jaxops._src.math.reductions import (
    all as all,
    any as any,
    argmax as argmax,
    argmin as argmin,
    euclidean_norm as euclidean_norm,
    max as max,
    min as min,
    prod as prod,
    reduce_all as reduce_all,
    reduce_any as reduce_any,
    reduce_max as reduce_max,
    reduce_mean as reduce_mean,
    reduce_min as reduce_min,
    reduce_prod as reduce_prod,
    reduce_sum as reduce_sum,
    sum as sum,
)
from jaxops._src.math.selection import (
    clip_by_value as clip_by_value,
    maximum as maximum,
    minimum as minimum,
    select_v2 as select_v2,
    where3 as where3,
)
from jaxops._src.math.trigonometry import cos as cos, sin as sin, tan as tan, tanh as tanh
from jaxops._src.nn.batch_norm import (
    BatchNormGradientsV3 as BatchNormGradientsV3,
    BatchNormV3 as BatchNormV3,
    fused_batch_norm_grad_v3 as fused_batch_norm_grad_v3,
    fused_batch_norm_v3 as fused_batch_norm_v3,
)
from jaxops._src.nn.cudnn import (
    cudnn_rnn_canonical_to_params_v2 as cudnn_rnn_canonical_to_params_v2,
    cudnn_rnn_params_to_canonical_v2 as cudnn_rnn_params_to_canonical_v2,
)
from jaxops._src.nn.patches import extract_volume_patches as extract_volume_patches
from jaxops._src.quantization.ranges import Quantized as Quantized
from jaxops._src.quantization.shaping import (
    quantized_concat as quantized_concat,
    quantized_reshape as quantized_reshape,
)
from jaxops._src.random.counts import stateful_random_binomial as stateful_random_binomial
from jaxops._src.random.keyed import (
    stateful_standard_normal as stateful_standard_normal,
    stateful_standard_normal_v2 as stateful_standard_normal_v2,
)
from jaxops._src.sparse.edit_distance import edit_distance as edit_distance
from jaxops._src.sparse.sets import set_size as set_size
from jaxops._src.state.barrier import (
    TakenFromBarrier as TakenFromBarrier,
    barrier as barrier,
    barrier_close as barrier_close,
    barrier_incomplete_size as barrier_incomplete_size,
    barrier_insert_many as barrier_insert_many,
    barrier_ready_size as barrier_ready_size,
    barrier_take_many as barrier_take_many,
)
from jaxops._src.state.hash_table import TableEntries as TableEntries
from jaxops._src.state.list_ops import (
    empty_tensor_list as empty_tensor_list,
    tensor_list_concat as tensor_list_concat,
    tensor_list_concat_lists as tensor_list_concat_lists,
    tensor_list_concat_v2 as tensor_list_concat_v2,
    tensor_list_element_shape as tensor_list_element_shape,
    tensor_list_from_tensor as tensor_list_from_tensor,
    tensor_list_gather as tensor_list_gather,
    tensor_list_get_item as tensor_list_get_item,
    tensor_list_length as tensor_list_length,
    tensor_list_pop_back as tensor_list_pop_back,
    tensor_list_push_back as tensor_list_push_back,
    tensor_list_push_back_batch as tensor_list_push_back_batch,
    tensor_list_reserve as tensor_list_reserve,
    tensor_list_resize as tensor_list_resize,
    tensor_list_scatter as tensor_list_scatter,
    tensor_list_scatter_into_existing_list as tensor_list_scatter_into_existing_list,
    tensor_list_scatter_v2 as tensor_list_scatter_v2,
    tensor_list_set_item as tensor_list_set_item,
    tensor_list_split as tensor_list_split,
    tensor_list_stack as tensor_list_stack,
)
from jaxops._src.state.scatters import (
    resource_scatter_add as resource_scatter_add,
    resource_scatter_div as resource_scatter_div,
    resource_scatter_max as resource_scatter_max,
    resource_scatter_min as resource_scatter_min,
    resource_scatter_mul as resource_scatter_mul,
    resource_scatter_nd_add as resource_scatter_nd_add,
    resource_scatter_nd_sub as resource_scatter_nd_sub,
    resource_scatter_nd_update as resource_scatter_nd_update,
    resource_scatter_sub as resource_scatter_sub,
    resource_scatter_update as resource_scatter_update,
    scatter_add as scatter_add,
    scatter_div as scatter_div,
    scatter_max as scatter_max,
    scatter_min as scatter_min,
    scatter_mul as scatter_mul,
    scatter_nd_add as scatter_nd_add,
    scatter_nd_sub as scatter_nd_sub,
    scatter_nd_update as scatter_nd_update,
    scatter_sub as scatter_sub,
    scatter_update as scatter_update,
)
from jaxops._src.state.staging_area import (
    Unstaged as Unstaged,
    stage as stage,
    stage_clear as stage_clear,
    stage_peek as stage_peek,
    stage_size as stage_size,
    unstage as unstage,
)
from jaxops._src.state.staging_map import (
    UnstagedFromMap as UnstagedFromMap,
    UnstagedWithKey as UnstagedWithKey,
    map_clear as map_clear,
    map_incomplete_size as map_incomplete_size,
    map_peek as map_peek,
    map_size as map_size,
    map_stage as map_stage,
    map_unstage as map_unstage,
    map_unstage_no_key as map_unstage_no_key,
    ordered_map_clear as ordered_map_clear,
    ordered_map_incomplete_size as ordered_map_incomplete_size,
    ordered_map_peek as ordered_map_peek,
    ordered_map_size as ordered_map_size,
    ordered_map_stage as ordered_map_stage,
    ordered_map_unstage as ordered_map_unstage,
    ordered_map_unstage_no_key as ordered_map_unstage_no_key,
)
from jaxops._src.state.table_ops import (
    hash_table as hash_table,
    initialize_table as initialize_table,
    lookup_table_export as lookup_table_export,
    lookup_table_find as lookup_table_find,
    lookup_table_import as lookup_table_import,
    lookup_table_insert as lookup_table_insert,
    lookup_table_remove as lookup_table_remove,
    lookup_table_size as lookup_table_size,
    mutable_dense_hash_table as mutable_dense_hash_table,
    mutable_hash_table as mutable_hash_table,
    mutable_hash_table_of_tensors as mutable_hash_table_of_tensors,
)
from jaxops._src.state.tensor_arrays import (
    ConcatenatedArray as ConcatenatedArray,
    tensor_array as tensor_array,
    tensor_array_close as tensor_array_close,
    tensor_array_concat as tensor_array_concat,
    tensor_array_gather as tensor_array_gather,
    tensor_array_grad as tensor_array_grad,
    tensor_array_grad_with_shape as tensor_array_grad_with_shape,
    tensor_array_pack as tensor_array_pack,
    tensor_array_read as tensor_array_read,
    tensor_array_scatter as tensor_array_scatter,
    tensor_array_size as tensor_array_size,
    tensor_array_split as tensor_array_split,
    tensor_array_unpack as tensor_array_unpack,
    tensor_array_write as tensor_array_write,
)
from jaxops._src.state.tensor_list import (
    ConcatenatedList as ConcatenatedList,
    PoppedElement as PoppedElement,
)
from jaxops._src.state.variables import (
    Counted as Counted,
    Uninitialized as Uninitialized,
    assign as assign,
    assign_add as assign_add,
    assign_add_variable_op as assign_add_variable_op,
    assign_sub as assign_sub,
    assign_sub_variable_op as assign_sub_variable_op,
    assign_variable_op as assign_variable_op,
    count_up_to as count_up_to,
    destroy_resource_op as destroy_resource_op,
    destroy_temporary_variable as destroy_temporary_variable,
    is_variable_initialized as is_variable_initialized,
    read_variable_op as read_variable_op,
    resource_count_up_to as resource_count_up_to,
    resource_gather as resource_gather,
    resource_gather_nd as resource_gather_nd,
    resource_strided_slice_assign as resource_strided_slice_assign,
    strided_slice_assign as strided_slice_assign,
    temporary_variable as temporary_variable,
    var_handle_op as var_handle_op,
    var_is_initialized_op as var_is_initialized_op,
    variable as variable,
    variable_shape as variable_shape,
)
from jaxops._src.state.vocabulary import (
    initialize_table_from_text_file as initialize_table_from_text_file,
)
from jaxops._src.strings.characters import (
    string_lower as string_lower,
    string_upper as string_upper,
)
from jaxops._src.strings.hashing import fingerprint as fingerprint
from jaxops._src.strings.joining import (
    NGrams as NGrams,
    string_ngrams as string_ngrams,
    unsorted_segment_join as unsorted_segment_join,
)
from jaxops._src.train.dense_rules import (
    resource_apply_adam_with_amsgrad as resource_apply_adam_with_amsgrad,
    resource_apply_keras_momentum as resource_apply_keras_momentum,
)
from jaxops._src.train.gradients import gradients as gradients
from jaxops._src.train.slots import Accumulated as Accumulated, AmsgradVariables as AmsgradVariables
from jaxops._src.train.sparse_rules import (
    resource_sparse_apply_keras_momentum as resource_sparse_apply_keras_momentum,
)
