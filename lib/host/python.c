#include "lib/host/python.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/glob.h"
#include "common/process.h"
#include "common/text.h"
#include "lib/host/disk_cache.h"
#include "lib/host/fingerprint.h"
#include "lib/host/launcher.h"
#include "lib/host/variables.h"
#include "proto/codec/json_codec.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

extern const char kf_worker_zip[], kf_worker_zip_end[];

enum { ASK_LIMIT_MS = 20000 };

enum form {
    INTERPRETER,
    SHIM,    /* of pyenv, asdf or mise: known files and variables decide what it starts */
    WRAPPER, /* any other script: nothing but running it tells */
};

struct answer {
    const char *executable;
    bool has_pytorch;
    struct kf_strings watch, variables;
    struct kf_hash fingerprint;
    struct kf_ints place; /* the inodes of its root and its mount namespace */
};
static const struct kf_field answer_fields[] = {
    {KF_FIELD(answer, executable), .flags = KF_REQUIRED},
    {KF_FIELD(answer, has_pytorch)},
    {KF_FIELD(answer, watch)},
    {KF_FIELD(answer, variables)},
    {KF_FIELD(answer, fingerprint)},
    {KF_FIELD(answer, place)},
};
static KF_TABLE(answer);

/* The current folder leaves the path first, so that nothing in it is imported or counted. */
static const char question[] =
    "import sys\n"
    "sys.path[:] = [p for p in sys.path if p]\n"
    "import importlib.util, json, os, site\n"
    "spec = importlib.util.find_spec('torch')\n"
    "folders = sys.path + site.getsitepackages() + [site.getusersitepackages()]\n"
    "print('\\n' + json.dumps({'executable': sys.executable,\n"
    "    'has_pytorch': bool(spec and spec.origin),\n"
    "    'place': [os.stat(p).st_ino for p in ('/', '/proc/self/ns/mnt') if os.path.exists(p)],\n"
    "    'watch': [sys.executable, sys.prefix + '/pyvenv.cfg'] + folders,\n"
    "    'variables': ['='.join(v) for v in os.environ.items() if ''.join(v).isprintable()]}))";

static bool is_program(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode) && access(path, X_OK) == 0;
}

bool kf_python_is_script(const char *path)
{
    char start[2];
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool script = fd >= 0 && read(fd, start, 2) == 2 && memcmp(start, "#!", 2) == 0;
    kf_close(&fd);
    return script;
}

static enum form form_of(struct kf_arena *arena, const char *path)
{
    if (kf_text_ends(kf_path_folder(arena, path), "/shims"))
        return SHIM;
    return kf_python_is_script(path) ? WRAPPER : INTERPRETER;
}

static void add_if_present(struct kf_arena *arena, const char *folder, const char *name,
                           struct kf_strings *files)
{
    const char *path = kf_arena_printf(arena, "%s/%s", folder, name);
    if (access(path, F_OK) == 0)
        *KF_PUSH(arena, files) = path;
}

static struct kf_strings files_that_steer(struct kf_arena *arena, const char *shim)
{
    static const char *const names[] = {".python-version", ".tool-versions", "mise.toml",
                                        ".mise.toml", "mise.local.toml"};
    struct kf_strings files = {0};
    const char *root = kf_path_folder(arena, kf_path_folder(arena, shim));
    const char *home = kf_text_or(getenv("HOME"), "");
    add_if_present(arena, root, "version", &files);
    add_if_present(arena, root, "versions", &files);
    add_if_present(arena, root, "installs/python", &files);
    add_if_present(arena, home, ".tool-versions", &files);
    add_if_present(arena, home, ".config/mise/config.toml", &files);
    for (const char *folder = kf_path_absolute(arena, NULL, ".");;
         folder = kf_path_folder(arena, folder)) {
        for (size_t i = 0; i < KF_COUNT(names); i++)
            add_if_present(arena, folder, names[i], &files);
        if (strlen(folder) <= 1)
            return files;
    }
}

static struct kf_hash key_of(struct kf_arena *arena, const struct kf_strings *files, bool shim)
{
    struct kf_strings parts = *files;
    parts.capacity = 0;
    for (char **entry = environ; *entry; entry++) {
        bool steers = kf_text_starts(*entry, "PYENV_") || kf_text_starts(*entry, "ASDF_") ||
                      kf_text_starts(*entry, "MISE_") || kf_text_starts(*entry, "PATH=");
        if ((shim && steers) || kf_text_starts(*entry, "PYTHON") || kf_text_starts(*entry, "HOME="))
            *KF_PUSH(arena, &parts) = *entry;
    }
    const char *search = getenv("PYTHONPATH");
    if (search && (search[0] != '/' || strstr(search, ":.")))
        *KF_PUSH(arena, &parts) = kf_path_absolute(arena, NULL, ".");
    kf_strings_sort(&parts);
    return kf_hash_strings(&parts);
}

/* Reads the line of JSON that starts with `key`, from among whatever else a wrapper printed. */
static bool parse_line(struct kf_arena *arena, struct kf_bytes output, const char *key,
                       const struct kf_table *table, void *ret)
{
    const char *start = kf_arena_printf(arena, "\n{\"%s\"", key);
    const char *line = output.size ? strstr(output.data, start) : NULL;
    return line && kf_json_parse(arena, table, (struct kf_bytes){line, strcspn(line + 1, "\n") + 1},
                                 ret, NULL) == 0;
}

/* From the worker's view.py. */
struct view {
    const char *view;
    struct kf_strings variables;
};
static const struct kf_field view_fields[] = {{KF_FIELD(view, view), .flags = KF_REQUIRED},
                                              {KF_FIELD(view, variables)}};
static KF_TABLE(view);

struct kf_hash kf_python_view(struct kf_arena *arena, struct kf_bytes output)
{
    struct view answer = {0};
    if (!parse_line(arena, output, "view", &view_table, &answer))
        return (struct kf_hash){{0}};
    struct kf_strings parts =
        kf_variables_recorded(arena, &answer.variables, &(struct kf_strings){0});
    *KF_PUSH(arena, &parts) = answer.view;
    return kf_hash_strings(&parts);
}

static int ask(struct kf_arena *arena, const char *path, struct answer *ret, struct kf_error *err)
{
    struct kf_spawn spawn = kf_launch_python(arena, &(struct kf_launcher){.python = path},
                                             (const char *[]){"-c", question, NULL});
    struct kf_bytes output;
    int rc = kf_spawn_and_read(arena, &spawn, ASK_LIMIT_MS, &output, err);
    if (rc < 0)
        return rc;
    if (!parse_line(arena, output, "executable", &answer_table, ret) || ret->executable[0] != '/')
        return kf_fail(err, -EINVAL, "%s does not answer as Python 3 does", path);
    return 0;
}

static int examine(struct kf_arena *arena, const char *state_folder, const char *path,
                   enum form form, struct answer *ret, struct kf_error *err)
{
    if (form == WRAPPER)
        return ask(arena, path, ret, err);
    struct kf_strings files = form == SHIM ? files_that_steer(arena, path) : (struct kf_strings){0};
    *KF_PUSH(arena, &files) = path;
    struct kf_disk_cache_entry entry = {state_folder, "pythons",
                                        key_of(arena, &files, form == SHIM), &answer_table};
    if (kf_disk_cache_load(arena, &entry, ret) &&
        kf_hash_equal(ret->fingerprint, kf_fingerprint(&ret->watch)))
        return *ret->executable ? 0 : kf_fail(err, -EINVAL, "%s does not start a Python 3", path);
    int64_t asked_ms = kf_wall_ms();
    int rc = ask(arena, path, ret, err);
    if (rc == -ETIMEDOUT)
        return rc;
    if (rc < 0) /* remembered too: a shim for a version that is not selected fails slowly */
        *ret = (struct answer){.executable = ""};
    ret->variables = (struct kf_strings){0};
    ret->place = (struct kf_ints){0};
    KF_EACH (file, files)
        *KF_PUSH(arena, &ret->watch) = *file;
    ret->fingerprint = kf_fingerprint(&ret->watch);
    if (kf_paths_older_than(&ret->watch, asked_ms))
        kf_disk_cache_save(&entry, ret);
    return rc;
}

static void adopt(struct kf_arena *arena, const struct answer *answer, struct kf_stack *stack)
{
    struct kf_strings set =
        kf_variables_allowed(arena, kf_strings_vector(arena, &answer->variables));
    struct kf_strings ours = kf_variables_allowed(arena, environ);
    KF_EACH (entry, set)
        if (!kf_strings_contain(&ours, *entry))
            kf_variables_set(arena, &stack->variables, *entry);
    kf_strings_sort(&stack->variables);
    stack->python = answer->executable;
}

static bool sees_other_files(const struct answer *answer)
{
    static const char *const places[] = {"/", "/proc/self/ns/mnt"};
    struct stat ours;
    for (size_t i = 0; i < KF_MIN(answer->place.count, KF_COUNT(places)); i++)
        if (stat(places[i], &ours) == 0 && (int64_t)ours.st_ino != answer->place.items[i])
            return true;
    return false;
}

const char *kf_worker_archive(struct kf_arena *arena, const char *state_folder,
                              struct kf_error *err)
{
    const char *path = kf_arena_printf(arena, "%s/worker.zip", state_folder);
    struct kf_bytes zip = {kf_worker_zip, (uintptr_t)kf_worker_zip_end - (uintptr_t)kf_worker_zip};
    struct kf_bytes there;
    if (kf_file_read(arena, path, zip.size, &there, NULL) == 0 && there.size == zip.size &&
        memcmp(there.data, zip.data, zip.size) == 0)
        return path;
    return kf_file_write(path, zip, 0600, err) < 0 ? NULL : path;
}

/* Takes the program at `path`, or else the interpreter that it starts. */
static int take(struct kf_arena *arena, const char *state_folder, const char *path,
                const struct answer *answer, struct kf_stack *stack, struct kf_error *err)
{
    if (!sees_other_files(answer)) {
        adopt(arena, answer, stack);
        return 0;
    }
    int rc = kf_make_folders(state_folder, 0700, err);
    const char *zip = rc < 0 ? NULL : kf_worker_archive(arena, state_folder, err);
    if (!zip)
        return -EIO;
    struct kf_spawn spawn = kf_launch_python(arena, &(struct kf_launcher){.python = path},
                                             (const char *[]){zip, "view", NULL});
    struct kf_bytes output = {0};
    kf_spawn_and_read(arena, &spawn, ASK_LIMIT_MS, &output, NULL);
    stack->view = kf_python_view(arena, output);
    if (kf_hash_is_zero(stack->view))
        return kf_fail(err, -EINVAL, "%s enters a container that cannot run %s; mount %s there",
                       path, zip, state_folder);
    stack->python = path;
    return 0;
}

static struct kf_strings folders_to_search(struct kf_arena *arena)
{
    const char *path = kf_text_or(getenv("PATH"), "");
    struct kf_strings all = kf_strings_split(
        arena, kf_arena_printf(arena, "%s:/usr/local/bin:/usr/bin:/opt/conda/bin", path), ':');
    struct kf_strings folders = {0};
    KF_EACH (folder, all)
        if (**folder == '/' && !kf_strings_contain(&folders, *folder))
            *KF_PUSH(arena, &folders) = *folder;
    return folders;
}

static const char *locate(struct kf_arena *arena, const char *name)
{
    struct kf_strings folders = {0};
    if (strchr(name, '/'))
        *KF_PUSH(arena, &folders) = NULL;
    else
        folders = folders_to_search(arena);
    KF_EACH (folder, folders) {
        const char *path = kf_path_absolute(arena, *folder, name);
        if (is_program(path))
            return path;
    }
    return NULL;
}

static const char *of_active_environment(struct kf_arena *arena)
{
    static const char *const names[] = {"VIRTUAL_ENV", "CONDA_PREFIX"};
    for (size_t i = 0; i < KF_COUNT(names); i++) {
        const char *prefix = getenv(names[i]);
        const char *path = prefix && *prefix ? kf_path_absolute(arena, prefix, "bin/python") : NULL;
        if (path && is_program(path))
            return path;
    }
    return NULL;
}

static void search(struct kf_arena *arena, const char *state_folder, struct kf_stack *stack)
{
    struct kf_strings folders = folders_to_search(arena);
    KF_EACH (folder, folders) {
        const char *path = kf_arena_printf(arena, "%s/python3", *folder);
        if (!is_program(path))
            path = kf_arena_printf(arena, "%s/python", *folder);
        struct answer answer;
        if (is_program(path) &&
            examine(arena, state_folder, path, form_of(arena, path), &answer, NULL) == 0 &&
            answer.has_pytorch && take(arena, state_folder, path, &answer, stack, NULL) == 0)
            return;
    }
}

int kf_python_choose(struct kf_arena *arena, const char *state_folder, const char *named,
                     struct kf_stack *stack, struct kf_error *err)
{
    const char *source = named ? "--python" : "KFLEET_PYTHON";
    named = kf_text_or(named, kf_text_or(getenv("KFLEET_PYTHON"), ""));
    const char *path = *named ? locate(arena, named) : of_active_environment(arena);
    if (*named && !path)
        return kf_fail(err, -ENOENT, "%s: there is no program '%s'; give the path of a Python",
                       source, named);
    stack->python = path;
    if (!path) {
        search(arena, state_folder, stack);
        return 0;
    }
    enum form form = form_of(arena, path);
    struct answer answer;
    if (form == INTERPRETER)
        return 0;
    if (examine(arena, state_folder, path, form, &answer, err) < 0)
        return kf_wrap(err, -EINVAL, "cannot use this Python; choose another with --python");
    return take(arena, state_folder, path, &answer, stack, err);
}

void kf_python_package_folders(struct kf_arena *arena, const char *python, struct kf_strings *paths)
{
    const char *prefix = kf_path_folder(arena, kf_path_folder(arena, python));
    const char *pattern = kf_arena_printf(
        arena, "{%s,%s/local,~/.local}/lib{,64}/python3*/{site,dist}-packages", prefix, prefix);
    struct kf_strings found = kf_glob(arena, pattern, GLOB_BRACE | GLOB_TILDE);
    KF_EACH (folder, found)
        *KF_PUSH(arena, paths) = *folder;
}
