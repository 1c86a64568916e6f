#include "cli/plan/workspace.h"

#include "common/file.h"
#include "common/pattern.h"
#include "common/text.h"
#include "proto/pack.h"

#include <sys/stat.h>
#include <unistd.h>

struct walk {
    struct kf_arena *arena;
    const char *root;
    struct kf_ignores ignores;
    int rc;
    struct kf_error *err;
};

/* `folder` is "" or ends with a slash. Like git, it follows no link to the rules. */
static void read_rules(struct walk *walk, const char *folder)
{
    const char *path = kf_arena_printf(walk->arena, "%s/%s.gitignore", walk->root, folder);
    struct stat info;
    struct kf_bytes text;
    if (lstat(path, &info) == 0 && S_ISREG(info.st_mode) &&
        (walk->rc = kf_file_read(walk->arena, path, 16 * KF_MIB, &text, walk->err)) == 0)
        kf_ignores_add(walk->arena, &walk->ignores, folder, text.data);
}

static enum kf_selection choose(void *context, const char *path, bool is_folder)
{
    struct walk *walk = context;
    if (walk->rc < 0 || kf_text_equal(basename(path), ".git") ||
        kf_ignores_exclude(&walk->ignores, path, is_folder))
        return KF_LEAVE_OUT;
    if (is_folder)
        read_rules(walk, kf_arena_printf(walk->arena, "%s/", path));
    return KF_TAKE;
}

static int add_source(struct kf_arena *arena, struct kf_parcel *parcel,
                      const struct kf_source *source, struct kf_error *err)
{
    struct walk walk = {.arena = arena, .root = source->path, .err = err};
    struct stat info;
    if (stat(source->path, &info) < 0)
        return kf_fail_errno(err, "cannot read %s", source->path);
    if (!S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode))
        return kf_fail(err, -EINVAL, "%s is neither a folder nor a plain file", source->path);
    read_rules(&walk, "");
    const char *name =
        kf_text_or(source->name, S_ISDIR(info.st_mode) ? "" : basename(source->path));
    int rc = kf_parcel_add(arena, parcel, source->path, name, choose, &walk, err);
    if (rc == -E2BIG)
        return kf_fail(err, rc, "%s; list what the job does not need in a .gitignore",
                       kf_arena_strdup(arena, err ? err->text : ""));
    return rc < 0 ? rc : walk.rc;
}

static int build(struct kf_arena *arena, const struct kf_sources *sources,
                 struct kf_workspace *workspace, struct kf_error *err)
{
    struct kf_manifest manifest;
    int rc;
    KF_EACH (source, *sources)
        if ((rc = add_source(arena, &workspace->parcel, source, err)) < 0)
            return rc;
    KF_EACH (local, workspace->parcel)
        if (local->file.skipped)
            return kf_fail(err, -EINVAL,
                           "cannot send %s: %s; change it, or list it in a .gitignore",
                           local->file.path, local->file.skipped);
    if ((rc = kf_parcel_seal(arena, &workspace->parcel, &manifest.files, err)) < 0)
        return rc;
    workspace->manifest = kf_pack(arena, &kf_manifest_table, &manifest);
    if (workspace->manifest.size > KF_MAX_MANIFEST)
        return kf_fail(err, -E2BIG, "the list of files is past the limit of 64 MiB");
    workspace->name = kf_hash_of(workspace->manifest.data, workspace->manifest.size);
    return 0;
}

int kf_workspace_from_sources(struct kf_arena *arena, struct kf_workspaces *into,
                              const struct kf_sources *sources, struct kf_hash *ret,
                              struct kf_error *err)
{
    struct kf_buf recipe = {0};
    KF_EACH (source, *sources)
        kf_buf_printf(&recipe, "%zu:%s%s\n", strlen(source->path), source->path,
                      kf_text_or(source->name, "/"));
    struct kf_workspace workspace = {.recipe = kf_buf_finish(&recipe, arena).data};
    KF_EACH (known, *into)
        if (kf_text_equal(known->recipe, workspace.recipe))
            return *ret = known->name, 0;
    int rc = build(arena, sources, &workspace, err);
    if (rc < 0)
        return rc;
    *KF_PUSH(arena, into) = workspace;
    *ret = workspace.name;
    return 0;
}

int kf_workspace_from_option(struct kf_arena *arena, const struct kf_args *args, const char *folder,
                             const char *option, struct kf_hash *ret, struct kf_error *err)
{
    const struct kf_arg *last = kf_args_find(args, option);
    struct kf_sources sources = {0};
    if (!last)
        return 0;
    if (!*last->value)
        return kf_arg_fail(last, err, "the name is empty");
    KF_EACH (arg, args->given)
        if (arg == last || (arg->option == last->option && arg->option->repeats))
            KF_PUSH(arena, &sources)->path =
                arg->node ? kf_path_absolute(arena, folder, arg->value) : arg->value;
    if (sources.count == 1 && access(sources.items[0].path, F_OK) < 0 &&
        kf_hash_parse(last->value, ret))
        return 0;
    int rc = kf_workspace_from_sources(arena, args->workspaces, &sources, ret, err);
    if (rc < 0)
        kf_arg_locate(last, err);
    return rc;
}
