/* A folder that lasts for one test. */
#pragma once

#include "unit.h"

#include "common/file.h"

#include <stdio.h>

static char folder[64];

static inline int folder_setup(void **state)
{
    (void)state;
    snprintf(folder, sizeof folder, "/tmp/kfleet-test-XXXXXX");
    return mkdtemp(folder) ? 0 : -1;
}

static inline int folder_teardown(void **state)
{
    return kf_remove_tree(folder) | unit_teardown(state);
}

#define UNIT_IN_FOLDER(name) cmocka_unit_test_setup_teardown(name, folder_setup, folder_teardown)

static inline const char *in_folder(const char *name)
{
    return kf_arena_printf(&arena, "%s/%s", folder, name);
}

static inline struct kf_bytes bytes_of(const char *text)
{
    return (struct kf_bytes){text, strlen(text)};
}

/* An executable file, with the folders above it. Gives its path. */
static inline const char *put_file(const char *name, const char *text)
{
    const char *path = in_folder(name);
    assert_ok(kf_make_folders(kf_path_folder(&arena, path), 0700, &err));
    assert_ok(kf_file_write(path, bytes_of(text), 0700, &err));
    return path;
}
