#include "lib/host/programs.h"

#include "common/file.h"
#include "common/glob.h"
#include "common/text.h"
#include "common/variables.h"

#include <unistd.h>

static const struct location {
    const char *name;
    const char *roots[3];    /* variables that name a folder with bin/ in it */
    const char *patterns[5]; /* of folders */
    bool roots_first; /* before PATH: a stack that sets CUDA_HOME means that toolkit's compiler */
} locations[] = {
    {"ncu",
     {"CUDA_HOME", "CUDA_PATH"},
     {"/usr/local/cuda/bin", "/opt/nvidia/nsight-compute/*", "/usr/local/cuda-*/bin",
      "/usr/local/NVIDIA-Nsight-Compute*"},
     false},
    {"rocprofv3", {"ROCM_PATH", "ROCM_HOME"}, {"/opt/rocm/bin", "/opt/rocm-*/bin"}, false},
    {"nvcc", {"CUDA_HOME", "CUDA_PATH"}, {"/usr/local/cuda/bin", "/usr/local/cuda-*/bin"}, true},
    {"hipcc", {"ROCM_PATH", "ROCM_HOME"}, {"/opt/rocm/bin", "/opt/rocm-*/bin"}, true},
};

static int newest_first(const void *a, const void *b)
{
    return strverscmp(*(char *const *)b, *(char *const *)a);
}

/* The folder that holds the versions is always watched: CUDA's ncu is a script that picks one. */
static void add_matches(struct kf_arena *arena, const char *pattern, struct kf_strings *folders,
                        struct kf_strings *watch)
{
    const char *star = strchr(pattern, '*');
    if (!star) {
        *KF_PUSH(arena, folders) = pattern;
        return;
    }
    const char *parent =
        kf_path_folder(arena, kf_arena_copy(arena, pattern, (size_t)(star - pattern) + 1));
    if (!kf_strings_contain(watch, parent))
        *KF_PUSH(arena, watch) = parent;
    struct kf_strings found = kf_glob(arena, pattern, GLOB_NOSORT);
    if (found.count)
        qsort(found.items, found.count, sizeof *found.items, newest_first);
    KF_EACH (folder, found)
        *KF_PUSH(arena, folders) = *folder;
}

static const char *find_in(struct kf_arena *arena, const char *name, struct kf_strings folders,
                           struct kf_strings *watch)
{
    KF_EACH (folder, folders) {
        if (**folder != '/')
            continue;
        const char *path = *KF_PUSH(arena, watch) = kf_arena_printf(arena, "%s/%s", *folder, name);
        if (access(path, X_OK) == 0)
            return path;
    }
    return NULL;
}

const char *kf_program_find(struct kf_arena *arena, const char *name, const char *search_path,
                            struct kf_strings *watch)
{
    return find_in(arena, name, kf_strings_split(arena, search_path, ':'), watch);
}

const char *kf_tool_find(struct kf_arena *arena, const char *name, const struct kf_pairs *tools,
                         const struct kf_strings *variables, struct kf_strings *watch)
{
    KF_EACH (tool, *tools)
        if (kf_text_equal(tool->name, name))
            return *KF_PUSH(arena, watch) = kf_path_absolute(arena, NULL, tool->value);
    const struct location *location = locations;
    while (location + 1 < locations + KF_COUNT(locations) && !kf_text_equal(location->name, name))
        location++;
    struct kf_strings roots = {0}, usual = {0};
    struct kf_strings path =
        kf_strings_split(arena, kf_text_or(kf_variables_get(variables, "PATH"), ""), ':');
    for (const char *const *root = location->roots; *root; root++)
        if (kf_variables_get(variables, *root))
            *KF_PUSH(arena, &roots) =
                kf_arena_printf(arena, "%s/bin", kf_variables_get(variables, *root));
    for (const char *const *pattern = location->patterns; *pattern; pattern++)
        add_matches(arena, *pattern, &usual, watch);
    const struct kf_strings order[] = {location->roots_first ? roots : path,
                                       location->roots_first ? path : roots, usual};
    const char *found = NULL;
    for (size_t i = 0; !found && i < KF_COUNT(order); i++)
        found = find_in(arena, name, order[i], watch);
    return found;
}

static const char *version_in(struct kf_arena *arena, const char *folder, struct kf_strings *watch)
{
    const char *path = *KF_PUSH(arena, watch) = kf_arena_printf(arena, "%s/.info/version", folder);
    const char *text = kf_file_read_small(arena, path);
    size_t length = text ? strspn(text, "0123456789.") : 0;
    return length ? kf_arena_copy(arena, text, length) : NULL;
}

const char *kf_rocm_version(struct kf_arena *arena, const struct kf_strings *variables,
                            struct kf_strings *watch)
{
    const char *named = kf_variables_get(variables, "ROCM_PATH");
    const char *version = named && *named ? version_in(arena, named, watch) : NULL;
    if (version || (version = version_in(arena, "/opt/rocm", watch)))
        return version;
    /* Among several there is no telling which one a program loads. */
    struct kf_strings found = kf_glob(arena, "/opt/rocm-*", 0);
    return found.count == 1 ? version_in(arena, found.items[0], watch) : NULL;
}
