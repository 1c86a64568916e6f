/* Ops without arithmetic: copies, casts, choices, fills, and views that their schemas do not
 * declare. */
#include "analysis/costs/table.h"

static bool reshapes(const struct kf_op *op, const struct kf_aten_call *call, struct kf_cost *cost)
{
    (void)op;
    (void)call;
    cost->moves_nothing = true;
    return true;
}

const struct kf_op kf_copy_ops[] = {
    {"clone _to_copy to contiguous lift_fresh_copy cat _cat stack _stack _chunk_cat repeat "
     "repeat_interleave flip roll rot90 tril triu diag diag_embed block_diag complex "
     "constant_pad_nd reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d "
     "replication_pad2d replication_pad3d pixel_shuffle pixel_unshuffle channel_shuffle im2col "
     "upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d "
     "_upsample_nearest_exact2d _upsample_nearest_exact3d max_unpool2d max_unpool3d "
     "slice_scatter select_scatter diagonal_scatter as_strided_scatter slice_backward "
     "select_backward diagonal_backward masked_scatter_backward view_copy permute_copy "
     "transpose_copy t_copy expand_copy split_with_sizes_copy _local_scalar_dense item",
     .rule = NULL},
    {"where masked_fill", .rule = NULL},
    {"copy fill zero empty_like zeros_like ones_like full_like new_empty new_empty_strided "
     "new_zeros new_ones new_full",
     .unread = "self"},
    {"empty empty_strided empty_permuted zeros _efficientzerotensor ones full scalar_tensor eye "
     "arange linspace logspace tril_indices triu_indices",
     .rule = NULL},
    {"_unsafe_view unsafe_split unsafe_split_with_sizes unsafe_chunk lift as_strided_ squeeze_ "
     "unsqueeze_ t_ transpose_ detach_ resize_ resize_as_ set_ is_same_size record_stream "
     "result_type _fused_sdp_choice _assert_async _assert_scalar _assert_tensor_metadata",
     .rule = reshapes},
    {0},
};
