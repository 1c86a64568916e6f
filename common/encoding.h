/* Turns a text file, however it was saved, into UTF-8 with LF line ends. */
#pragma once

#include "common/arena.h"

#define KF_MAX_TEXT_FILE (64 * KF_MIB)

/* Takes UTF-8 (with or without a BOM), UTF-16 and Windows-1252, with LF, CRLF or CR. Anything
 * else, such as a workbook, gets an error that names `name` and the cause. */
int kf_text_decode(struct kf_arena *arena, const char *name, struct kf_bytes raw, const char **ret,
                   struct kf_error *err);
int kf_text_load(struct kf_arena *arena, const char *path, const char **ret, struct kf_error *err);
