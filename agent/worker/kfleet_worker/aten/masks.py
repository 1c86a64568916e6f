"""Counts what an attention mask leaves visible, which only its values can tell."""

from __future__ import annotations

from typing import Any, Sequence

import torch

_PAIRS_AT_ONCE = 1 << 22
_NO_BLOCKS = 1 << 30  # the block size with which flex_attention says that it has no mask


def is_lower_right(mask: Any, queries: int, keys: int) -> bool:
    """Whether it is what `causal_lower_right` becomes where no kernel knows that mask."""
    if queries == keys or tuple(mask.shape[-2:]) != (queries, keys) or mask.is_meta:
        return False
    if any(size > 1 and stride for size, stride in zip(mask.shape[:-2], mask.stride())):
        return False
    plane = mask[(0,) * (mask.dim() - 2)]
    visible = torch.ones_like(plane, dtype=torch.bool).tril(keys - queries)
    return bool(torch.equal(plane == 0, visible) and torch.equal(plane.isneginf(), ~visible))


def is_absent(block_mask: Sequence[Any]) -> bool:
    return bool(block_mask[-2] == _NO_BLOCKS)


def _listed_blocks(counts: Any, indices: Any, columns: int) -> Any:
    """Turns each row's list of blocks into flags, as [batch, head, row, column]."""
    listed = torch.arange(indices.shape[-1], device=indices.device) < counts[..., None]
    places = torch.where(listed, indices, columns).clamp(max=columns).long()
    flags = listed.new_zeros(*places.shape[:-1], columns + 1)
    return flags.scatter_(-1, places, True)[..., :columns]


def _block_lengths(length: int, block: int, device: Any) -> Any:
    return (length - torch.arange(0, length, block, device=device)).clamp(max=block)


def _pairs_in(
    blocks: Any, block_mask: Sequence[Any], buffers: Sequence[Any], queries: int, keys: int
) -> int:
    """Asks the mask's function about each pair of these blocks."""
    from torch.nn.attention.flex_attention import create_mask

    height, width, mask_mod = block_mask[-3:]
    batches, heads, rows, columns = blocks.unbind(1)

    def is_visible(at: Any, _: Any, row: Any, column: Any) -> Any:
        query, key = rows[at] * height + row, columns[at] * width + column
        inside = query.clamp(max=queries - 1), key.clamp(max=keys - 1)
        return (
            mask_mod(batches[at], heads[at], *inside, *buffers) & (query < queries) & (key < keys)
        )

    sizes = min(height, queries), min(width, keys)
    return int(create_mask(is_visible, len(blocks), 1, *sizes, blocks.device).count_nonzero())


def visible_in_blocks(
    query: Any, key: Any, block_mask: Sequence[Any], buffers: Sequence[Any]
) -> tuple[int, int]:
    """The query-key pairs that flex_attention sees over all heads, and the rows of `key` in the
    blocks that it visits. `block_mask` is a BlockMask's tuple."""
    batch, heads, queries, _ = query.shape
    key_batch, key_heads, keys, _ = key.shape
    if is_absent(block_mask):
        return batch * heads * queries * keys, key_batch * key_heads * keys
    heights = _block_lengths(queries, block_mask[-3], query.device)
    widths = _block_lengths(keys, block_mask[-2], query.device)
    partial = _listed_blocks(block_mask[2], block_mask[3], len(widths))
    full = torch.zeros_like(partial)
    if block_mask[4] is not None:
        full = _listed_blocks(block_mask[4], block_mask[5], len(widths))
    pairs = int((full * heights[:, None] * widths).sum())
    if partial.any():
        step = max(_PAIRS_AT_ONCE // (block_mask[-3] * block_mask[-2]), 1)
        for blocks in partial.nonzero().split(step):
            pairs += _pairs_in(blocks, block_mask, buffers, queries, keys)
    visited = (partial | full).any(2).expand(batch, heads, -1)
    shared = visited.reshape(key_batch, -1, key_heads, heads // key_heads, len(widths))
    repeats = batch * heads // (partial.shape[0] * partial.shape[1])
    return pairs * repeats, int((shared.any(3).any(1) * widths).sum())
