/* A backup is a run of pieces, each a part of one file. */
#pragma once

#include "proto/codec/fields.h"

/* backup asks for each number in turn, or for the last one again. It adds the path, offset and size
 * of the piece before, from which a coordinator that has restarted goes on. */
struct kf_piece {
    struct kf_hash backup; /* random, chosen by the client */
    int64_t number;        /* from 0, which takes the snapshot */
    const char *path;      /* in the fleet's folder; NULL in the last piece */
    int64_t offset, size;  /* size is the whole file's */
    struct kf_bytes data;
    const char *folder;         /* in the last piece: where the store was */
    struct kf_strings left_out; /* files before this piece that were damaged */
};
extern const struct kf_table kf_piece_table;
