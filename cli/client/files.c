#include "cli/client/files.h"

#include "common/text.h"
#include "proto/kinds/compile.h"
#include "proto/transfer/tree.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

const struct kf_option kf_fetch_options[] = {
    {"out-dir", "DIR", .help = "where files that jobs bring back go (the current folder)"},
    {0},
};

static int call(void *client, struct kf_arena *arena, enum kf_message_type type,
                const struct kf_table *table, void *body, struct kf_error *err)
{
    return kf_client_call(client, arena, type, table, body, table, body, err);
}

struct kf_courier kf_client_courier(struct kf_client *client)
{
    return (struct kf_courier){.call = call, .context = client};
}

int kf_send_workspace(struct kf_courier *courier, const struct kf_workspace *workspace,
                      struct kf_error *err)
{
    int rc = kf_courier_send(courier, &workspace->parcel, err);
    return rc < 0 ? rc : kf_courier_send_bytes(courier, workspace->manifest, err);
}

static int fetch(void *client, const struct kf_file *file, int fd, struct kf_error *err)
{
    struct kf_courier courier = kf_client_courier(client);
    return kf_courier_fetch(&courier, file->blob, file->size, fd, err);
}

/* With `from` at -1 it only makes the folders, and checks that nothing is in the way. */
static int move_file(const struct kf_file *file, int from, int to, struct kf_error *err)
{
    const char *name;
    struct stat info;
    int parent = kf_tree_open_parent(to, file->path, &name, err), rc = 0;
    if (parent < 0)
        return parent;
    bool exists = fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) == 0;
    if (exists && S_ISDIR(info.st_mode) != file->folder)
        rc = kf_fail(err, -EEXIST, "a %s is in the way of %.300s", file->folder ? "file" : "folder",
                     file->path);
    else if (from >= 0 && !(exists && file->folder) && renameat(from, file->path, parent, name) < 0)
        rc = kf_fail_errno(err, "cannot write %.300s", file->path);
    close(parent);
    return rc;
}

static int move_files(const struct kf_files *files, const char *staging, const char *folder,
                      struct kf_error *err)
{
    int from = open(staging, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int to = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int rc = from < 0 || to < 0 ? kf_fail_errno(err, "cannot open the folder %s", folder) : 0;
    for (int pass = 0; pass < 2; pass++)
        KF_EACH (file, *files)
            if (rc == 0 && !file->skipped)
                rc = move_file(file, pass ? from : -1, to, err);
    kf_close(&from);
    kf_close(&to);
    return rc;
}

static int save_files(struct kf_client *client, struct kf_arena *arena,
                      const struct kf_files *files, const char *folder, struct kf_error *err)
{
    bool any = false;
    KF_EACH (file, *files)
        any |= !file->skipped;
    if (!any)
        return 0;
    const char *staging =
        kf_arena_printf(arena, "%s/.kfleet-%.8s.part", folder, kf_hash_hex(kf_hash_random()).text);
    int rc;
    if ((rc = kf_files_check(files, err)) == 0 && (rc = kf_make_folders(folder, 0777, err)) == 0 &&
        (rc = kf_tree_write(staging, files, fetch, client, err)) == 0)
        rc = move_files(files, staging, folder, err);
    kf_remove_tree(staging);
    return rc;
}

int kf_save_artifacts(struct kf_client *client, const struct kf_record *record, const char *folder,
                      struct kf_error *err)
{
    struct kf_arena arena = {0};
    struct kf_files files = kf_record_artifacts(&arena, record);
    KF_EACH (file, files)
        if (file->skipped)
            kf_tell("job %lld did not bring back %s: %s", (long long)record->id, file->path,
                    file->skipped);
    int rc = save_files(client, &arena, &files, folder, err);
    kf_arena_done(&arena);
    return rc < 0 ? kf_wrap(err, rc, "cannot fetch the files of job %lld", (long long)record->id)
                  : 0;
}

int kf_save_artifact(struct kf_client *client, const struct kf_file *file, const char *path,
                     struct kf_error *err)
{
    struct kf_new_file saved;
    if (file->skipped)
        return kf_fail(err, -ENOENT, "cannot fetch %.300s: %s", file->path, file->skipped);
    int rc = kf_new_file_open(&saved, path, file->executable ? 0777 : 0666, err);
    if (rc == 0 && (rc = fetch(client, file, saved.fd, err)) == 0)
        rc = kf_new_file_commit(&saved, err);
    kf_new_file_abandon(&saved);
    return rc < 0 ? kf_wrap(err, rc, "cannot fetch %.300s", file->path) : 0;
}

const char *kf_job_folder(struct kf_arena *arena, const char *folder,
                          const struct kf_record *record, bool alone)
{
    folder = folder && *folder ? folder : ".";
    return alone ? folder : kf_arena_printf(arena, "%s/job-%lld", folder, (long long)record->id);
}

/* A compilation always has its listings, but they are written only if the user asked. */
static int save_listings(struct kf_context *context, struct kf_arena *arena,
                         const struct kf_record *record, const char *folder, struct kf_error *err)
{
    struct kf_files files = kf_record_artifacts(arena, record), wanted = {0};
    void *unpacked;
    if (!files.count)
        return 0;
    int rc = kf_request_unpack(arena, kf_kind_find(record->kind), record->request, &unpacked, err);
    if (rc < 0)
        return rc;
    const struct kf_strings *emit = &((const struct kf_compile_request *)unpacked)->emit;
    KF_EACH (file, files) {
        const char *dot = strrchr(file->path, '.');
        if (emit->count ? dot && kf_strings_contain(emit, dot + 1)
                        : kf_args_has(&context->args, "out-dir"))
            *KF_PUSH(arena, &wanted) = *file;
    }
    rc = save_files(&context->client, arena, &wanted, folder, err);
    return rc < 0 ? kf_wrap(err, rc, "cannot fetch the files of job %lld", (long long)record->id)
                  : 0;
}

int kf_fetch_into_out_dir(struct kf_context *context, const struct kf_record *record, bool alone,
                          struct kf_error *err)
{
    struct kf_arena arena = {0};
    const char *folder =
        kf_job_folder(&arena, kf_args_text(&context->args, "out-dir"), record, alone);
    int rc = kf_kind_is(record->kind, kf_kind_compile.name)
                 ? save_listings(context, &arena, record, folder, err)
                 : kf_save_artifacts(&context->client, record, folder, err);
    kf_arena_done(&arena);
    return rc;
}
