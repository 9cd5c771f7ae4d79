"""Neural-network ops."""

from jaxops._src.array.blocks import space_to_batch
from jaxops._src.image.resized_convolution import fused_resize_and_pad_conv2d
from jaxops._src.math.exponential import sigmoid, softplus
from jaxops._src.math.trigonometry import tanh
from jaxops._src.nn.activation_gradients import (
    elu_grad,
    leaky_relu_grad,
    relu6_grad,
    relu_grad,
    selu_grad,
    softplus_grad,
    softsign_grad,
)
from jaxops._src.nn.activations import (
    elu,
    leaky_relu,
    log_softmax,
    relu,
    relu6,
    selu,
    softmax,
    softsign,
)
from jaxops._src.nn.average_pooling import avg_pool, avg_pool3d, avg_pool3d_grad, avg_pool_grad
from jaxops._src.nn.batch_norm import (
    BatchNorm,
    BatchNormGradients,
    BatchNormGradientsV3,
    BatchNormV3,
    fused_batch_norm,
    fused_batch_norm_grad,
    fused_batch_norm_grad_v3,
    fused_batch_norm_v3,
)
from jaxops._src.nn.candidates import (
    AccidentalHits,
    compute_accidental_hits,
    fixed_unigram_candidate_sampler,
    learned_unigram_candidate_sampler,
)
from jaxops._src.nn.channels import bias_add, bias_add_grad
from jaxops._src.nn.convolution import (
    conv,
    conv2d,
    conv2d_backprop_filter,
    conv2d_backprop_input,
    conv3d,
    conv3d_backprop_filter,
    conv3d_backprop_input,
    fused_pad_conv2d,
)
from jaxops._src.nn.ctc import CTCLoss, ctc_loss
from jaxops._src.nn.ctc_decoders import (
    BeamDecoding,
    GreedyDecoding,
    ctc_beam_search_decoder,
    ctc_greedy_decoder,
)
from jaxops._src.nn.cudnn import (
    CanonicalParams,
    cudnn_rnn_canonical_to_params,
    cudnn_rnn_canonical_to_params_v2,
    cudnn_rnn_params_size,
    cudnn_rnn_params_to_canonical,
    cudnn_rnn_params_to_canonical_v2,
)
from jaxops._src.nn.data_formats import (
    data_format_dim_map,
    data_format_vec_permute,
    depth_to_space,
    space_to_depth,
)
from jaxops._src.nn.depthwise import (
    depthwise_conv2d_native,
    depthwise_conv2d_native_backprop_filter,
    depthwise_conv2d_native_backprop_input,
)
from jaxops._src.nn.fractional_pooling import (
    FractionalPool,
    fractional_avg_pool,
    fractional_max_pool,
)
from jaxops._src.nn.losses import (
    CrossEntropy,
    l2_loss,
    sigmoid_cross_entropy_with_logits,
    softmax_cross_entropy_with_logits,
    sparse_softmax_cross_entropy_with_logits,
)
from jaxops._src.nn.max_pooling import MaxPoolWithArgmax, max_pool, max_pool3d, max_pool_with_argmax
from jaxops._src.nn.max_pooling_gradients import (
    max_pool3d_grad,
    max_pool3d_grad_grad,
    max_pool_grad,
    max_pool_grad_grad,
    max_pool_grad_grad_with_argmax,
    max_pool_grad_with_argmax,
)
from jaxops._src.nn.moments import Moments, l2_normalize, moments
from jaxops._src.nn.morphology import (
    dilation2d,
    dilation2d_backprop_filter,
    dilation2d_backprop_input,
)
from jaxops._src.nn.normalization import (
    GlobalNormalizationGradients,
    batch_norm_with_global_normalization,
    batch_norm_with_global_normalization_grad,
    local_response_normalization,
    local_response_normalization_grad,
)
from jaxops._src.nn.patches import extract_volume_patches
from jaxops._src.nn.quantized_activations import (
    QuantizedActivations,
    quantized_relu,
    quantized_relu6,
    quantized_relu_x,
)
from jaxops._src.nn.quantized_normalization import (
    QuantizedBatchNorm,
    QuantizedBiased,
    QuantizedInstanceNorm,
    quantized_batch_norm_with_global_normalization,
    quantized_bias_add,
    quantized_instance_norm,
)
from jaxops._src.nn.quantized_windows import (
    QuantizedImages,
    quantized_avg_pool,
    quantized_conv2d,
    quantized_max_pool,
)
from jaxops._src.nn.ranking import TopK, in_top_k, nth_element, top_k
from jaxops._src.nn.recurrent import (
    GRUOutputs,
    LSTMOutputs,
    block_lstm,
    gru_block_cell,
    lstm_block_cell,
)
from jaxops._src.random.candidates import Candidates

__all__ = [
    "AccidentalHits",
    "BatchNorm",
    "BatchNormGradients",
    "BatchNormGradientsV3",
    "BatchNormV3",
    "BeamDecoding",
    "CTCLoss",
    "Candidates",
    "CanonicalParams",
    "CrossEntropy",
    "FractionalPool",
    "GRUOutputs",
    "GlobalNormalizationGradients",
    "GreedyDecoding",
    "LSTMOutputs",
    "MaxPoolWithArgmax",
    "Moments",
    "QuantizedActivations",
    "QuantizedBatchNorm",
    "QuantizedBiased",
    "QuantizedImages",
    "QuantizedInstanceNorm",
    "TopK",
    "avg_pool",
    "avg_pool3d",
    "avg_pool3d_grad",
    "avg_pool_grad",
    "batch_norm_with_global_normalization",
    "batch_norm_with_global_normalization_grad",
    "bias_add",
    "bias_add_grad",
    "block_lstm",
    "compute_accidental_hits",
    "conv",
    "conv2d",
    "conv2d_backprop_filter",
    "conv2d_backprop_input",
    "conv3d",
    "conv3d_backprop_filter",
    "conv3d_backprop_input",
    "ctc_beam_search_decoder",
    "ctc_greedy_decoder",
    "ctc_loss",
    "cudnn_rnn_canonical_to_params",
    "cudnn_rnn_canonical_to_params_v2",
    "cudnn_rnn_params_size",
    "cudnn_rnn_params_to_canonical",
    "cudnn_rnn_params_to_canonical_v2",
    "data_format_dim_map",
    "data_format_vec_permute",
    "depth_to_space",
    "depthwise_conv2d_native",
    "depthwise_conv2d_native_backprop_filter",
    "depthwise_conv2d_native_backprop_input",
    "dilation2d",
    "dilation2d_backprop_filter",
    "dilation2d_backprop_input",
    "elu",
    "elu_grad",
    "extract_volume_patches",
    "fixed_unigram_candidate_sampler",
    "fractional_avg_pool",
    "fractional_max_pool",
    "fused_batch_norm",
    "fused_batch_norm_grad",
    "fused_batch_norm_grad_v3",
    "fused_batch_norm_v3",
    "fused_pad_conv2d",
    "fused_resize_and_pad_conv2d",
    "gru_block_cell",
    "in_top_k",
    "l2_loss",
    "l2_normalize",
    "leaky_relu",
    "leaky_relu_grad",
    "learned_unigram_candidate_sampler",
    "local_response_normalization",
    "local_response_normalization_grad",
    "log_softmax",
    "lstm_block_cell",
    "max_pool",
    "max_pool3d",
    "max_pool3d_grad",
    "max_pool3d_grad_grad",
    "max_pool_grad",
    "max_pool_grad_grad",
    "max_pool_grad_grad_with_argmax",
    "max_pool_grad_with_argmax",
    "max_pool_with_argmax",
    "moments",
    "nth_element",
    "quantized_avg_pool",
    "quantized_batch_norm_with_global_normalization",
    "quantized_bias_add",
    "quantized_conv2d",
    "quantized_instance_norm",
    "quantized_max_pool",
    "quantized_relu",
    "quantized_relu6",
    "quantized_relu_x",
    "relu",
    "relu6",
    "relu6_grad",
    "relu_grad",
    "selu",
    "selu_grad",
    "sigmoid",
    "sigmoid_cross_entropy_with_logits",
    "softmax",
    "softmax_cross_entropy_with_logits",
    "softplus",
    "softplus_grad",
    "softsign",
    "softsign_grad",
    "space_to_batch",
    "space_to_depth",
    "sparse_softmax_cross_entropy_with_logits",
    "tanh",
    "top_k",
]
