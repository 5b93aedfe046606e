"""Why an operator has no rule. A test holds that each of torch's operators has one or the other."""

from fnmatch import fnmatchcase

SPARSE_OR_NESTED = "It works on sparse or nested tensors, whose shapes do not say how much is done."
NOT_KNOWN = "fambench does not know this operator."

# Each reason, and patterns of the names that it holds for. The first that matches is given.
REASONS = {
    "It does the work of training: it finds gradients, or updates weights or statistics.": """
        *_backward *_backward_* *_grad *_jvp _amp_* _foreach_* _fused_ada* _fused_sgd
        _new_zeros_with_same_feature_meta _batch_norm_with_update* batch_norm_elemt
        batch_norm_*stats* embedding_renorm _fused_dropout _masked_scale
    """,
    "It is a loss, which belongs to training and not to the network.": """
        *_loss *_loss_forward *_loss2d_forward binary_cross_entropy*
    """,
    "It factorises or inverts a matrix, and the work depends on the library or on the values.": """
        _linalg_* linalg_cholesky_ex linalg_eig* linalg_householder_product linalg_inv_ex
        linalg_ldl_* linalg_lstsq linalg_lu* linalg_matrix_exp linalg_matrix_sqrth linalg_pinv
        linalg_polar linalg_qr linalg_solve_triangular cholesky* _cholesky_solve_helper geqrf
        lu_unpack ormqr triangular_solve
    """,
    "Its work depends on the sizes and overlaps of the boxes that it is given.": """
        torchvision::nms torchvision::*roi_* torchvision::box_iou_rotated
    """,
    "It belongs to a quantised model. Count the model before it is quantised.": """
        *quantize* quantized::* q_* qscheme int_repr *_int4pack* *_int8pack* _dyn_quant_*
        _fused_moving_avg_obs_* _mixed_dtypes_linear _scaled_mm* _scaled_grouped_mm*
        torchvision::qnms
    """,
    SPARSE_OR_NESTED: """
        *sparse* *nested* *jagged* *_csr* *coalesce* _cslt_* _dimI _dimV _nnz _spdiags _spsolve
        _to_dense hspmm sspaddmm native_norm to_padded_tensor _grouped_mm
    """,
    "It is a kernel beneath an operator that has a rule. Call that operator instead.": """
        *cudnn* *miopen* *mkldnn* *_mps _mps_* *slow_conv* *conv_depthwise* _nnpack_* _thnn_*
        _triton_* convolution_overrideable _scaled_dot_product_* _flash_attention_*
        _efficient_attention_* _fill_mem_eff_dropout_mask _native_multi_head_attention
        _transform_bias_rescale_qkv _transformer_encoder_layer_fwd _masked_softmax _add_relu
        _addmm_activation _compute_linear_combination _copy_from* _cummax_helper _cummin_helper
        _logcumsumexp _grid_sampler_2d_cpu_fallback _trilinear _unsafe_masked_index_put_accumulate
    """,
    "It exists only for torch's own tests.": "_test_* _foobar",
    "It runs a function of its own, whose operators cannot be seen.": "higher_order::*",
}


def reason_for(name: str) -> str:
    for reason, patterns in REASONS.items():
        if any(fnmatchcase(name, pattern) for pattern in patterns.split()):
            return reason
    return NOT_KNOWN
