"""Operators that do no arithmetic: they move or make data, or do nothing at all."""

from typing import Any

from fambench.counting.rules.table import Fields, rule

MOVING = """
    _chunk_cat _pack_padded_sequence _pin_memory _reshape_copy _stack _to_copy block_diag cat
    channel_shuffle clone complex copy diag_embed flip im2col native_channel_shuffle pixel_shuffle
    pixel_unshuffle repeat repeat_interleave roll rot90 stack tril triu
"""
PADDING = """
    constant_pad_nd reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d
    replication_pad2d replication_pad3d
"""
NEAREST_RESIZING = """
    upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d
    _upsample_nearest_exact2d _upsample_nearest_exact3d
"""
READING_BY_INDEX = """
    _unsafe_index _unsafe_masked_index embedding gather index index_select masked_select take
"""
WRITING_BY_INDEX = """
    as_strided_scatter diagonal_scatter index_copy index_fill masked_scatter max_unpool2d
    max_unpool3d select_scatter slice_scatter
"""
CONSTANTS = """
    arange bartlett_window blackman_window eye fft_fftfreq fft_rfftfreq fill full full_like
    hamming_window hann_window kaiser_window linspace logspace new_full new_ones new_zeros ones
    ones_like range scalar_tensor tril_indices triu_indices zero zeros zeros_like
"""
RANDOM_NUMBERS = """
    _philox_key_fold_in _philox_key_split _philox_normal _philox_uniform _sample_dirichlet
    _standard_gamma bernoulli binomial cauchy exponential geometric log_normal multinomial normal
    normal_functional poisson rand rand_like randint randint_like randn randn_like random randperm
    uniform
"""

# These move no data either, so they get no row.
NO_WORK = frozenset(
    """
    _assert_async _assert_scalar _assert_tensor_metadata _efficientzerotensor
    _functional_assert_async _functional_assert_scalar _functional_sym_constrain_range
    _functional_sym_constrain_range_for_size _fused_sdp_choice _has_same_storage_numel _lazy_clone
    _linalg_check_errors _local_scalar_dense _make_dep_token _print _resize_output _unsafe_view
    dense_dim empty empty_like empty_permuted empty_strided from_file is_pinned is_same_size
    is_set_to lift lift_fresh new_empty new_empty_strided record_stream resize resize_as set
    shallow_copy_data sparse_dim sym_constrain_range sym_constrain_range_for_size unsafe_split
    unsafe_split_with_sizes
    profiler::_record_function_enter profiler::_record_function_enter_new
    profiler::_record_function_exit torchvision::_cuda_version
    """.split()  # noqa: SIM905
)


@rule(
    MOVING, PADDING, NEAREST_RESIZING, READING_BY_INDEX, WRITING_BY_INDEX, CONSTANTS, RANDOM_NUMBERS
)
def no_arithmetic(*_: Any) -> Fields:
    return {}
