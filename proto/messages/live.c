#include "proto/messages/live.h"

static const struct kf_field kf_live_output_fields[] = {
    {KF_FIELD(kf_live_output, attempt)}, {KF_FIELD(kf_live_output, offset)},
    {KF_FIELD(kf_live_output, skipped)}, {KF_FIELD(kf_live_output, data)},
    {KF_FIELD(kf_live_output, over)},    {KF_FIELD(kf_live_output, reported)},
};
KF_TABLE(kf_live_output);

static const struct kf_field kf_follow_fields[] = {
    {KF_FIELD(kf_follow, job)},
    {KF_FIELD(kf_follow, host)},
    {KF_FIELD_STRUCT(kf_follow, live, kf_live_output)},
    {KF_FIELD(kf_follow, attempts)},
    {KF_FIELD(kf_follow, ended)},
};
KF_TABLE(kf_follow);
