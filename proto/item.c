#include "proto/item.h"

static const struct kf_field kf_item_fields[] = {
    {KF_FIELD(kf_item, kind), .flags = KF_REQUIRED},
    {KF_FIELD(kf_item, request)},
    {KF_FIELD(kf_item, error)},
    {KF_FIELD_STRUCT(kf_item, label, kf_label)},
    {KF_FIELD(kf_item, on)},
    {KF_FIELD(kf_item, timeout_s)},
    {KF_FIELD(kf_item, fresh)},
    {KF_FIELD(kf_item, share)},
    {KF_FIELD(kf_item, uncached)},
};
KF_TABLE(kf_item);
