#include "proto/files.h"

static const struct kf_field kf_file_fields[] = {
    {KF_FIELD(kf_file, path), .flags = KF_REQUIRED},
    {KF_FIELD(kf_file, blob)},
    {KF_FIELD(kf_file, size)},
    {KF_FIELD(kf_file, executable)},
    {KF_FIELD(kf_file, folder)},
    {KF_FIELD(kf_file, link)},
    {KF_FIELD(kf_file, skipped)},
};
KF_TABLE(kf_file);

static const struct kf_field kf_manifest_fields[] = {{KF_FIELD_LIST(kf_manifest, files, kf_file)}};
KF_TABLE(kf_manifest);

static const struct kf_field kf_chunk_fields[] = {
    {KF_FIELD(kf_chunk, blob), .flags = KF_REQUIRED},
    {KF_FIELD(kf_chunk, offset)},
    {KF_FIELD(kf_chunk, size)},
    {KF_FIELD(kf_chunk, data)},
};
KF_TABLE(kf_chunk);

static const struct kf_field kf_blob_list_fields[] = {{KF_FIELD(kf_blob_list, blobs)}};
KF_TABLE(kf_blob_list);
