/* Writes the files that jobs brought back. */
#pragma once

#include "cli/command.h"
#include "proto/kinds/kind.h"

/* --out-dir. */
extern const struct kf_option kf_fetch_options[];

/* Writes all of the record's artifacts under `folder`, or none. It fails, but writes the others, if
 * the coordinator has lost one, or if one must take another name so that no local change is
 * replaced. */
int kf_save_artifacts(struct kf_context *context, const struct kf_record *record,
                      const char *folder, struct kf_error *err);
/* Writes one of kf_record_artifacts, whole or not at all, at any path. */
int kf_save_artifact(struct kf_client *client, const struct kf_file *file, const char *path,
                     struct kf_error *err);

/* Where a job's files go: `folder` (NULL: the current one), or its subfolder among several jobs. */
const char *kf_job_folder(struct kf_arena *arena, const char *folder,
                          const struct kf_record *record, bool alone);
/* Saves a record's artifacts as --out-dir says. It fails for a command whose output is shown but is
 * not whole. */
kf_record_hook kf_fetch_into_out_dir;
