#include "agent/jobs/runner.h"
#include "common/file.h"
#include "common/text.h"
#include "common/variables.h"
#include "lib/host/programs.h"
#include "lib/host/python.h"
#include "proto/codec/json_codec.h"

enum { WRAPPER_POLL_MS = 10 };

/* From worker/kfleet_worker/software/packages.py. */
struct listing {
    const char *digest, *compilers;
    struct kf_strings watch;
};
static const struct kf_field listing_fields[] = {{KF_FIELD(listing, digest), .flags = KF_REQUIRED},
                                                 {KF_FIELD(listing, compilers)},
                                                 {KF_FIELD(listing, watch)}};
static KF_TABLE(listing);

struct progress {
    const char *tool_version;
    const char *listing_path;
};

static void on_hello(struct kf_job *job, const struct kf_outcome *outcome)
{
    const struct progress *progress = job->state;
    if (outcome->failure) {
        if (job->stack->python && !job->stack->contents)
            kf_python_package_folders(&job->arena, job->stack->python, &job->watch);
        kf_job_fail(job, outcome->status, "%s", outcome->failure);
        return;
    }
    struct kf_env env = kf_job_worker_env(job);
    env.tool_version = progress->tool_version;
    kf_job_found(job, &env);
}

static void on_listed(struct kf_job *job, const struct kf_outcome *outcome)
{
    struct kf_arena *arena = &job->arena;
    struct progress *progress = job->state;
    struct kf_bytes text;
    struct listing listing = {0};
    if (outcome->failure ||
        kf_file_read(arena, progress->listing_path, 16 * KF_MIB, &text, NULL) < 0 ||
        kf_json_parse(arena, &listing_table, text, &listing, NULL) < 0) {
        kf_job_fail(job, KF_STATUS_ERROR, "%s cannot list its packages%s; check that it runs",
                    job->stack->python, kf_transcript_last_line(outcome->err, arena));
        return;
    }
    KF_EACH (path, listing.watch)
        *KF_PUSH(arena, &job->watch) = *path;
    const char *tool = progress->tool_version;
    progress->tool_version = kf_arena_printf(
        arena, "%s%spackages %s%s%s", kf_text_or(tool, ""), tool ? ", " : "", listing.digest,
        listing.compilers ? ", compilers " : "", kf_text_or(listing.compilers, ""));
    kf_job_await_worker(job, on_hello);
}

const char *kf_job_compiler(struct kf_job *job, const char *name)
{
    const struct kf_image_contents *contents = job->stack->contents;
    struct kf_strings watch = {0};
    if (contents)
        return kf_text_equal(name, "nvcc") ? contents->cuda.nvcc : contents->amd.hipcc;
    return kf_tool_find(&job->arena, name, &job->stack->given.tools, &job->stack->variables,
                        &watch);
}

/* Kernel files are built by the stack's compilers. PyTorch looks for those of an extension. */
static void add_compilers(struct kf_job *job, struct kf_strings *words)
{
    struct kf_arena *arena = &job->arena;
    const struct kf_strings *variables = &job->stack->variables;
    const struct kf_pairs *named = &job->stack->given.tools, none = {0};
    const char *host = kf_text_or(kf_variables_get(variables, "CXX"), "c++");
    const char *path = kf_text_or(kf_variables_get(variables, "PATH"), "");
    host = kf_text_or(strrchr(host, ' '), host); /* A launcher such as ccache comes first. */
    host += *host == ' ';
    const char *found[] = {kf_tool_find(arena, "nvcc", named, variables, &job->watch),
                           kf_tool_find(arena, "hipcc", named, variables, &job->watch),
                           kf_tool_find(arena, "nvcc", &none, variables, &job->watch),
                           kf_tool_find(arena, "hipcc", &none, variables, &job->watch),
                           *host == '/' ? *KF_PUSH(arena, &job->watch) = host
                                        : kf_program_find(arena, host, path, &job->watch)};
    for (size_t i = 0; i < KF_COUNT(found); i++)
        if (found[i])
            *KF_PUSH(arena, words) = found[i];
}

static void list_packages(struct kf_job *job)
{
    struct progress *progress = job->state;
    struct kf_error err;
    struct kf_job_command command = {0};
    const char *scratch = kf_job_scratch(job, &err);
    if (!scratch || kf_job_add_python(job, &command.words, "packages", &err) < 0) {
        kf_job_fail(job, KF_STATUS_ERROR, "%s", err.text);
        return;
    }
    progress->listing_path = kf_arena_printf(&job->arena, "%s/packages.json", scratch);
    *KF_PUSH(&job->arena, &command.words) = progress->listing_path;
    if (job->stack->contents) /* The image's id stands for those that are not mounted. */
        KF_ADD_WORDS(&job->arena, &command.words, "c++",
                     kf_text_or(kf_job_compiler(job, "nvcc"), "nvcc"),
                     kf_text_or(kf_job_compiler(job, "hipcc"), "hipcc"));
    else
        add_compilers(job, &command.words);
    kf_job_run(job, &command, on_listed);
}

/* The view through a wrapper comes first, so that a change during the probe cannot be missed. */
static void begin(struct kf_job *job, const struct kf_outcome *outcome)
{
    (void)outcome;
    if (job->stack->wrapper.awaited)
        kf_job_pause(job, WRAPPER_POLL_MS, begin);
    else if (job->stack->wrapper.unlike_callers)
        kf_job_fail(job, KF_STATUS_ERROR,
                    "%s starts other software for a job than for this command; have the script "
                    "set any variable or folder that it needs",
                    job->stack->python);
    else if (job->stack->python && kf_text_ends(job->runner->kind->name, ".own"))
        list_packages(job);
    else
        kf_job_await_worker(job, on_hello);
}

void kf_probe_pytorch(struct kf_job *job, const char *tool_version)
{
    struct progress *progress = job->state = KF_NEW(&job->arena, struct progress);
    progress->tool_version = kf_arena_strdup(&job->arena, tool_version);
    if (job->stack->python)
        *KF_PUSH(&job->arena, &job->watch) = job->stack->python;
    begin(job, NULL);
}
