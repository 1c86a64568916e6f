/* Patterns over relative paths: globs, and the rules of .gitignore files. */
#pragma once

#include "common/arena.h"

/* *, ? and [...] stay within one part of the path. A part that is two stars stands for any number
 * of parts; at the end, for at least one. */
bool kf_pattern_matches(const char *pattern, const char *path);

struct kf_ignore_rule {
    const char *folder; /* of its file: "" or "a/b/" */
    const char *pattern;
    bool negated, anchored, folders_only;
};
struct kf_ignores {
    KF_LIST(struct kf_ignore_rule);
};

/* Adds the rules of the .gitignore in `folder`. Outer folders come first. */
void kf_ignores_add(struct kf_arena *arena, struct kf_ignores *ignores, const char *folder,
                    const char *text);
/* For a depth-first walk: it drops the rules of the folders that the walk has left. */
bool kf_ignores_exclude(struct kf_ignores *ignores, const char *path, bool is_folder);
