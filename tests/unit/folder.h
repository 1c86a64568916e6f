/* A scratch folder for a test's files. */
#pragma once

#include "unit.h"

#include "common/file.h"
#include "common/text.h"

static char *scratch_folder;

static inline const char *scratch_path(const char *name)
{
    if (!scratch_folder) {
        scratch_folder =
            kf_arena_printf(&arena, "%s/kfleet-test-XXXXXX", kf_text_or(getenv("TMPDIR"), "/tmp"));
        unit_require(mkdtemp(scratch_folder), "cannot make %s\n", scratch_folder);
    }
    return kf_arena_printf(&arena, "%s/%s", scratch_folder, name);
}

static inline const char *scratch_file(const char *name, const char *text)
{
    const char *path = scratch_path(name);
    assert_ok(kf_file_write(path, (struct kf_bytes){text, strlen(text)}, 0600, &err));
    return path;
}

static inline int folder_teardown(void **state)
{
    int rc = scratch_folder ? kf_remove_tree(scratch_folder) : 0;
    scratch_folder = NULL;
    unit_teardown(state);
    return rc;
}

#define FOLDER_UNIT(name) cmocka_unit_test_teardown(name, folder_teardown)
