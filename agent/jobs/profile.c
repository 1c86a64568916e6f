#include "agent/jobs/profile.h"

#include "common/file.h"
#include "common/glob.h"
#include "common/text.h"
#include "lib/analysis/peaks.h"
#include "lib/analysis/reports/report.h"
#include "lib/host/programs.h"
#include "lib/host/python.h"
#include "proto/codec/json_codec.h"

/* For worker/kfleet_worker/timing/one_call.py. */
struct question {
    const struct kf_trace_request *trace;
    const char *device, *gpu_id, *pci_address;
    struct kf_opt_int cache_bytes;
    const char *folder; /* of the user's own modules */
    const char *tool_version, *nvcc, *hipcc;
};
static const struct kf_field question_fields[] = {
    {KF_FIELD_OPTIONAL(question, trace, kf_trace_request)},
    {KF_FIELD(question, device)},
    {KF_FIELD(question, gpu_id)},
    {KF_FIELD(question, pci_address)},
    {KF_FIELD(question, cache_bytes)},
    {KF_FIELD(question, folder)},
    {KF_FIELD(question, tool_version)},
    {KF_FIELD(question, nvcc)},
    {KF_FIELD(question, hipcc)},
};
static KF_TABLE(question);

struct answer {
    enum kf_status status;
    const char *error;
    bool bad_input, disturbed;
    struct kf_strings flags;
    struct kf_opt_int flush_bytes;
};
static const struct kf_field answer_fields[] = {
    {KF_FIELD_ENUM(answer, status, kf_status_names), .flags = KF_REQUIRED},
    {KF_FIELD(answer, error)},
    {KF_FIELD(answer, bad_input)},
    {KF_FIELD(answer, disturbed)},
    {KF_FIELD(answer, flags)},
    {KF_FIELD(answer, flush_bytes)},
};
static KF_TABLE(answer);

/* The files of a result are listed after it has been trimmed. */
#define FILES_ROOM (16 * KF_KIB)

#define WHEELS_TOOL "_rocm_sdk_core/bin/rocprofv3"

/* Gives ncu for a job that has no GPU. */
static const struct kf_profiler *profiler_of(const struct kf_job *job)
{
    bool amd = job->gpu && kf_text_equal(job->gpu->vendor->backend, "rocm");
    return amd ? &kf_profiler_rocprof : &kf_profiler_ncu;
}

/* A part of rocprofiler-sdk that the stack's Python has in its own packages, or NULL. A stack that
 * names its rocprofv3 has made its choice, so nothing is looked for. */
static const char *in_wheels(struct kf_job *job, const char *pattern)
{
    if (profiler_of(job) != &kf_profiler_rocprof || !job->stack->python || job->stack->contents)
        return NULL;
    KF_EACH (tool, job->stack->given.tools)
        if (kf_text_equal(tool->name, kf_profiler_rocprof.name))
            return NULL;
    struct kf_strings folders = {0};
    kf_python_package_folders(&job->arena, job->stack->python, &folders);
    KF_EACH (folder, folders) {
        const char *wanted = kf_arena_printf(&job->arena, "%s/%s", *folder, pattern);
        struct kf_strings found = kf_glob(&job->arena, wanted, GLOB_BRACE);
        *KF_PUSH(&job->arena, &job->watch) = *folder;
        if (found.count)
            return *KF_PUSH(&job->arena, &job->watch) = found.items[0];
    }
    return NULL;
}

/* NULL if the tool is absent. */
static const char *profiler_path(struct kf_job *job)
{
    const struct kf_image_contents *contents = job->stack->contents;
    if (contents)
        return profiler_of(job) == &kf_profiler_ncu ? contents->ncu : contents->rocprofv3;
    const char *of_wheel = in_wheels(job, WHEELS_TOOL);
    return of_wheel ? of_wheel
                    : kf_tool_find(&job->arena, profiler_of(job)->name, &job->stack->given.tools,
                                   &job->stack->variables, &job->watch);
}

static const char *explain_denial(struct kf_job *job)
{
    return kf_arena_printf(&job->arena,
                           "ncu has no permission to read the GPU's counters (ERR_NVGPUCTRPERM); "
                           "%s; then restart the agent (`kfleet stop`, without a fleet)",
                           kf_counter_permission_fix);
}

static void on_version(struct kf_job *job, const struct kf_outcome *outcome)
{
    struct kf_arena *arena = &job->arena;
    const struct kf_profiler *profiler = profiler_of(job);
    const char *program = job->state, *version = NULL, *why = outcome->failure;
    if (outcome->ending.start_error)
        why = strerror(outcome->ending.start_error);
    if (!why)
        version = profiler->version(
            arena, program, kf_transcript_text(outcome->out, arena, KF_MAX_OUTPUT, NULL).data);
    if (!version) {
        why = why ? why
                  : kf_arena_printf(arena, "it gives no version%s",
                                    kf_transcript_last_line(outcome->err, arena));
        kf_job_fail(job, KF_STATUS_ERROR, "cannot use %s: %s; install %s again, or name another",
                    program, why, profiler->package);
        return;
    }
    struct kf_env env = kf_device_env(arena, job->gpu);
    env.tool_version = kf_arena_printf(arena, "%s %s", profiler->name, version);
    if (job->runner->kind->env_parts & KF_ENV_PYTORCH)
        kf_probe_pytorch(job, env.tool_version);
    else
        kf_job_found(job, &env);
}

/* NULL if nothing but the tool is needed. */
static const char *obstacle(struct kf_job *job)
{
    if (job->runner->kind->needs == KF_NEEDS_CPU_SLOT)
        return NULL;
    if (!job->gpu)
        return "profiling needs a GPU, and there is none here that this stack can use; choose a "
               "target with --on, or time it on the CPU with a plain `kfleet trace`";
    const char *library = in_wheels(job, "{_rocm_sdk_core,torch}/lib/librocprofiler-sdk.so*");
    if (library && job->runner->kind->env_parts & KF_ENV_PYTORCH && !in_wheels(job, WHEELS_TOOL))
        return kf_arena_printf(
            &job->arena,
            "this PyTorch brings its own %s and no rocprofv3, and it hangs under "
            "another ROCm's; give the path of one that suits it as the stack's "
            "`rocprofv3`",
            library);
    /* A container's rights are not the agent's, so there only the first job tells. */
    bool denied =
        profiler_of(job) == &kf_profiler_ncu && !job->stack->contents &&
        kf_counters_restricted(job->gpu->driver,
                               kf_file_read_small(&job->arena, "/proc/driver/nvidia/params"),
                               kf_file_read_small(&job->arena, "/proc/self/status"));
    return denied ? explain_denial(job) : NULL;
}

void kf_profile_probe(struct kf_job *job)
{
    const struct kf_profiler *profiler = profiler_of(job);
    const char *why = obstacle(job), *program = why ? NULL : profiler_path(job);
    if (why) {
        kf_job_fail(job, KF_STATUS_ERROR, "%s", why);
    } else if (!program) {
        kf_job_fail(job, KF_STATUS_ERROR,
                    "%s is not on PATH or in its usual folders; install %s, or give its path as "
                    "the stack's `%s`",
                    profiler->name, profiler->package, profiler->name);
    } else {
        struct kf_job_command command = {0};
        job->state = kf_arena_strdup(&job->arena, program);
        KF_ADD_WORDS(&job->arena, &command.words, program, "--version");
        kf_job_run(job, &command, on_version);
    }
}

const char *kf_profile_file(struct kf_job *job, const char *name)
{
    const struct kf_profiling *profiling = job->state;
    return kf_arena_printf(&job->arena, "%s/%s", profiling->folder, name);
}

bool kf_profile_step_failed(struct kf_job *job, const struct kf_outcome *outcome)
{
    const struct kf_profiling *profiling = job->state;
    const struct kf_transcript *streams[] = {outcome->out, outcome->err};
    for (size_t i = 0; i < KF_COUNT(streams); i++) {
        struct kf_bytes text = kf_transcript_text(streams[i], &job->arena, KF_MAX_OUTPUT, NULL);
        kf_transcript_add(&job->log, text.data, text.size);
    }
    if (outcome->failure)
        kf_job_fail(job, outcome->status, "%s%s", outcome->failure,
                    outcome->status == KF_STATUS_TIMEOUT && profiling->request->command.count
                        ? ", or profile fewer launches with --kernel or --count"
                        : "");
    else if (outcome->ending.start_error)
        kf_job_fail(job, KF_STATUS_ERROR, "cannot run %s: %s", profiling->program,
                    strerror(outcome->ending.start_error));
    return outcome->failure || outcome->ending.start_error;
}

static void fail_without_launches(struct kf_job *job)
{
    const struct kf_profile_request *request = ((struct kf_profiling *)job->state)->request;
    kf_job_fail(job, KF_STATUS_ERROR, "no kernels were profiled: %s",
                request->kernel || request->skip
                    ? "no launch passed --kernel and --skip; loosen them"
                : request->call ? "the expression must compute on tensors that are not empty"
                                : "the command launched none on the GPU");
}

void kf_profile_conclude(struct kf_job *job, int rc, const struct kf_error *err)
{
    struct kf_profiling *profiling = job->state;
    struct kf_profile_result *result = &profiling->result;
    struct kf_error empty;
    if (rc == -ENODATA || (rc == 0 && !result->kernels.count)) {
        fail_without_launches(job);
    } else if (rc < 0) {
        kf_job_fail(job, KF_STATUS_ERROR, "%s", err->text);
    } else if (kf_report_finish(&job->arena, "the report", result, &empty) < 0) {
        kf_job_fail(job, KF_STATUS_ERROR, "%s", empty.text);
    } else {
        result->tool = profiling->profiler->name;
        result->flush_bytes = profiling->flush_bytes;
        const char *version = job->env->tool_version + strlen(result->tool) + 1;
        result->tool_version = kf_arena_copy(&job->arena, version, strcspn(version, ","));
        if (job->gpu && !result->gpu)
            result->gpu = job->gpu->name;
        job->state = profiling->outer_state;
        profiling->then(job, result, profiling->folder);
    }
}

static bool call_failed(struct kf_job *job)
{
    struct kf_bytes text;
    struct answer answer;
    if (kf_file_read(&job->arena, kf_profile_file(job, "answer.json"), KF_MIB, &text, NULL) < 0 ||
        kf_json_parse(&job->arena, &answer_table, text, &answer, NULL) < 0)
        answer = (struct answer){
            .status = KF_STATUS_ERROR,
            .error = kf_arena_printf(&job->arena, "Python ended before the call did%s",
                                     kf_transcript_last_line(&job->log, &job->arena))};
    if (answer.status != KF_STATUS_OK)
        kf_job_finish(job,
                      &(struct kf_report){.status = answer.status,
                                          .error = answer.error,
                                          .bad_input = answer.bad_input},
                      NULL);
    struct kf_profiling *profiling = job->state;
    struct kf_report *report = profiling->report;
    profiling->flush_bytes = answer.flush_bytes;
    report->disturbed |= answer.disturbed;
    KF_EACH (flag, answer.flags)
        if (!kf_strings_contain(&report->flags, *flag))
            *KF_PUSH(&job->arena, &report->flags) = *flag;
    return answer.status != KF_STATUS_OK;
}

static void on_profiled(struct kf_job *job, const struct kf_outcome *outcome)
{
    const struct kf_profiling *profiling = job->state;
    const struct kf_profiler *profiler = profiling->profiler;
    const char *last_line = kf_transcript_last_line(outcome->err, &job->arena);
    struct kf_error err;
    int rc = profiler->verdict ? profiler->verdict(job, outcome, &err) : 0;
    if (kf_profile_step_failed(job, outcome))
        return;
    if (rc == -EACCES) {
        job->host->counters_denied = true;
        kf_job_fail(job, KF_STATUS_ERROR, "%s", explain_denial(job));
        return;
    }
    /* The tool's trouble comes first, since Python sees it only as a device error. */
    if (rc < 0 && rc != -ENODATA) {
        kf_job_fail(job, KF_STATUS_ERROR, "%s%s%s", err.text, *last_line ? " Last on stderr" : "",
                    last_line);
        return;
    }
    if (profiling->request->call && call_failed(job))
        return;
    if (outcome->ending.status)
        kf_job_fail(job, KF_STATUS_ERROR, "%s or its command %s%s", profiler->name,
                    kf_process_end_describe(&job->arena, &outcome->ending), last_line);
    else if (rc < 0)
        fail_without_launches(job);
    else
        profiler->read(job);
}

static int add_python(struct kf_job *job, const struct kf_trace_request *call,
                      struct kf_strings *words, struct kf_error *err)
{
    if (kf_job_add_python(job, words, "profile", err) < 0)
        return -EIO;
    const char *path = kf_profile_file(job, "question.json");
    struct kf_buf text = {0};
    struct question question = {.trace = call,
                                .device = "gpu",
                                .gpu_id = job->gpu->id,
                                .pci_address = job->gpu->pci_address,
                                .cache_bytes = kf_peaks_cache_bytes(job->host->peaks, job->env),
                                .folder = job->workspace,
                                .tool_version = job->env->tool_version,
                                .nvcc = kf_job_compiler(job, "nvcc"),
                                .hipcc = kf_job_compiler(job, "hipcc")};
    kf_json_put_struct(&text, &question_table, &question);
    KF_ADD_WORDS(&job->arena, words, path, kf_profile_file(job, "answer.json"));
    return kf_file_write(path, kf_buf_finish(&text, &job->arena), 0600, err);
}

static int prepare(struct kf_job *job, struct kf_job_command *command, struct kf_error *err)
{
    struct kf_arena *arena = &job->arena;
    struct kf_profiling *profiling = job->state;
    if (job->host->counters_denied && job->gpu && profiling->profiler == &kf_profiler_ncu)
        return kf_fail(err, -EACCES, "%s", explain_denial(job));
    const char *scratch = kf_job_scratch(job, err);
    if (!scratch)
        return -EIO;
    /* Beside the command's folder, so that neither meets the other's files. */
    profiling->folder = kf_arena_printf(arena, "%s/profile", scratch);
    command->folder = job->workspace ? job->workspace : kf_arena_printf(arena, "%s/job", scratch);
    int rc;
    if ((rc = kf_make_folders(profiling->folder, 0700, err)) < 0 ||
        (rc = kf_make_folders(command->folder, 0700, err)) < 0)
        return rc;
    if (!(profiling->program = profiler_path(job)))
        return kf_fail(err, -ENOENT, "%s has gone from this host", profiling->profiler->name);
    *KF_PUSH(arena, &command->words) = profiling->program;
    if ((rc = profiling->profiler->arguments(job, &command->words, err)) < 0)
        return rc;
    KF_EACH (word, profiling->request->command)
        *KF_PUSH(arena, &command->words) = *word;
    return profiling->request->call
               ? add_python(job, profiling->request->call, &command->words, err)
               : 0;
}

void kf_profile(struct kf_job *job, const struct kf_profile_request *request,
                struct kf_report *report, kf_profiled *then)
{
    struct kf_profiling *profiling = KF_NEW(&job->arena, struct kf_profiling);
    *profiling = (struct kf_profiling){.request = request,
                                       .profiler = profiler_of(job),
                                       .report = report,
                                       .then = then,
                                       .outer_state = job->state};
    job->state = profiling;
    struct kf_job_command command = {.reads_counters = true};
    struct kf_error err;
    if (prepare(job, &command, &err) < 0)
        kf_job_fail(job, KF_STATUS_ERROR, "%s", err.text);
    else if (request->import)
        profiling->profiler->read(job);
    else
        kf_job_run(job, &command, on_profiled);
}

/* The report always comes back, so that a later --save finds it in the cache. */
static void finish(struct kf_job *job, struct kf_profile_result *result, const char *folder)
{
    kf_job_attach(job, folder, "report*");
    kf_report_trim(&job->arena, result, KF_MAX_RESULT - FILES_ROOM);
    kf_job_finish(job, job->state, result);
}

static void start(struct kf_job *job)
{
    job->state = KF_NEW(&job->arena, struct kf_report);
    kf_profile(job, job->request, job->state, finish);
}

const struct kf_family_runner kf_profile_runner = {kf_profile_probe, start, NULL};
