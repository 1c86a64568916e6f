#include "proto/messages/backup.h"

static const struct kf_field kf_piece_fields[] = {
    {KF_FIELD(kf_piece, backup), .flags = KF_REQUIRED},
    {KF_FIELD(kf_piece, number)},
    {KF_FIELD(kf_piece, path)},
    {KF_FIELD(kf_piece, offset)},
    {KF_FIELD(kf_piece, size)},
    {KF_FIELD(kf_piece, data)},
    {KF_FIELD(kf_piece, folder)},
    {KF_FIELD(kf_piece, left_out)},
};
KF_TABLE(kf_piece);
