/* Runs ckProfiler on one shape, and judges the run by its lines first and its exit second. */
#include "lib/analysis/ck.h"

#include "agent/jobs/runner.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/text.h"
#include "lib/host/programs.h"
#include "lib/host/variables.h"
#include "proto/kinds/ck.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

/* A refusal comes at once, so other slots wait only this long for the first try of a pair. */
enum { TRIAL_MS = 2000, TRIAL_POLL_MS = 10, TRIALS_KEPT = 128, DIGEST_DIGITS = 16 };
/* The GPU's events cannot time less. */
#define SHORTEST_MS 0.001

struct state {
    const struct kf_ck_op *op;
    const char *const *form;   /* among the op's */
    const char *arguments;     /* of the timed run */
    struct kf_ck_output timed; /* once that is over */
    const char *fault;         /* in its verification; set while the instances are checked again */
};

/* What a build makes of an op, dtype, layout and KBatch, at any shape. */
struct trial {
    struct kf_hash key;
    int64_t wait_until_ms; /* for the job that tries it first; 0 if none has */
    char refusal[512];     /* empty if there was none */
};

/* NULL if the stack names no build. */
static const char *profiler_path(struct kf_job *job)
{
    KF_EACH (tool, job->stack->given.tools)
        if (kf_text_equal(tool->name, KF_CK_BUILD_TOOL))
            return kf_arena_printf(&job->arena, "%s/bin/ckProfiler",
                                   kf_path_absolute(&job->arena, NULL, tool->value));
    return NULL;
}

static void on_hashed(struct kf_job *job, const struct kf_outcome *outcome)
{
    struct kf_arena *arena = &job->arena;
    const char *digest = kf_buf_text(&outcome->out->head);
    if (outcome->failure || outcome->ending.status ||
        strspn(digest, "0123456789abcdef") < DIGEST_DIGITS) {
        kf_job_fail(job, KF_STATUS_ERROR, "cannot hash %s: the reader %s%s", profiler_path(job),
                    kf_text_or(outcome->failure, kf_process_end_describe(arena, &outcome->ending)),
                    kf_transcript_last_line(outcome->err, arena));
        return;
    }
    struct kf_env env = kf_device_env(arena, job->gpu);
    env.runtime_version = job->stack->contents
                              ? job->stack->contents->rocm_version
                              : kf_rocm_version(arena, &job->stack->variables, &job->watch);
    env.tool_version = kf_arena_printf(arena, "ckProfiler %.*s", DIGEST_DIGITS, digest);
    struct kf_strings recorded =
        kf_variables_recorded(arena, &job->stack->variables, &job->stack->given.variables);
    KF_EACH (entry, recorded)
        if (!kf_text_starts(*entry, "TORCH") && !kf_text_starts(*entry, "PYTORCH"))
            *KF_PUSH(arena, &env.variables) = *entry;
    kf_job_found(job, &env);
}

static void probe(struct kf_job *job)
{
    const char *path = profiler_path(job);
    if (!path) {
        kf_job_fail(job, KF_STATUS_ERROR,
                    "no build of Composable Kernel is named; give --build_dir, or set the "
                    "stack's " KF_CK_BUILD_TOOL);
        return;
    }
    *KF_PUSH(&job->arena, &job->watch) = path;
    if (!job->stack->contents && access(path, X_OK) < 0) {
        kf_job_fail(job, KF_STATUS_ERROR,
                    "cannot run %s: %s; --build_dir or the stack's " KF_CK_BUILD_TOOL
                    " names the folder that holds bin/ckProfiler",
                    path, strerror(errno));
        return;
    }
    /* The file can hold gigabytes, so another process reads it. That is this program, which must
     * load the agent's libraries and not the stack's. */
    struct kf_job_command command = {kf_launch_self(&job->arena, &job->stack->launcher),
                                     .folder = "/"};
    KF_ADD_WORDS(&job->arena, &command.words, "supervise", "sha256", path);
    KF_ADD_WORDS(&job->arena, &command.variables, "LD_PRELOAD=",
                 kf_arena_printf(&job->arena, "LD_LIBRARY_PATH=%s",
                                 kf_text_or(getenv("LD_LIBRARY_PATH"), "")));
    kf_job_run(job, &command, on_hashed);
}

/* The trial is valid until the runner's function returns. */
static struct trial *trial_of(struct kf_job *job)
{
    static struct trial trials[TRIALS_KEPT];
    static size_t made;
    const struct kf_ck_request *request = job->request;
    const char *about =
        kf_arena_printf(&job->arena, "%s %s %s %s %lld", kf_hash_hex(job->env_hash).text,
                        request->op, request->dtype, request->layout, (long long)request->kbatch);
    struct kf_hash key = kf_hash_of(about, strlen(about));
    for (size_t i = 0; i < TRIALS_KEPT; i++)
        if (kf_hash_equal(trials[i].key, key))
            return &trials[i];
    struct trial *trial = &trials[made++ % TRIALS_KEPT];
    *trial = (struct trial){.key = key};
    return trial;
}

static kf_job_next on_ended, on_rechecked;

/* Timed inputs are decimals, and the scales D0 and D1 are vectors. Some builds then fail every
 * instance: their tolerance is finer than the output's type, or their reference takes the scales
 * for matrices. So a second check has what CK's own tests have: integers, and matrices. */
static const char *fill_in(struct kf_job *job, const char *word)
{
    enum { INTEGERS = 1, DECIMALS = 2 };
    const struct kf_ck_request *request = job->request;
    const struct state *state = job->state;
    const struct kf_ck_op *op = state->op;
    const struct {
        const char *name;
        int64_t value;
    } members[] = {
        {"dtype", kf_enum_find(op->dtypes, request->dtype, strlen(request->dtype))},
        {"layout", kf_enum_find(op->layouts, request->layout, strlen(request->layout))},
        {"M", request->M},
        {"N", request->N},
        {"K", request->K},
        {"B", request->B},
        {"kbatch", request->kbatch},
        {"init", state->fault ? INTEGERS : DECIMALS},
        {"sD0", state->fault ? request->N : 0},
        {"sD1", state->fault ? KF_MAX(request->M, 2) : 0}, /* 1 would be taken for row-major */
    };
    for (size_t i = 0; i < KF_COUNT(members); i++)
        if (strcmp(members[i].name, word) == 0)
            return kf_arena_printf(&job->arena, "%lld", (long long)members[i].value);
    return word;
}

static void run(struct kf_job *job)
{
    struct kf_arena *arena = &job->arena;
    struct state *state = job->state;
    struct kf_strings words = {0}, pattern = kf_strings_split(arena, *state->form, ' ');
    *KF_PUSH(arena, &words) = profiler_path(job);
    *KF_PUSH(arena, &words) = state->op->name;
    KF_EACH (word, pattern)
        *KF_PUSH(arena, &words) = fill_in(job, *word);
    if (!state->fault)
        state->arguments =
            kf_strings_join(arena, &(struct kf_strings){words.items + 1, words.count - 1, 0}, " ");
    kf_job_run(job, &(struct kf_job_command){.words = words, .whole_output = true},
               state->fault ? on_rechecked : on_ended);
}

static const char *explain_refusal(struct kf_job *job, enum kf_ck_refusal refusal)
{
    const struct kf_ck_request *request = job->request;
    if (refusal == KF_CK_UNKNOWN_OP)
        return kf_arena_printf(&job->arena,
                               "this ckProfiler was built without %s; run it with no arguments "
                               "to list its ops",
                               request->op);
    if (refusal == KF_CK_USAGE)
        return kf_arena_printf(&job->arena,
                               "this ckProfiler does not take the arguments that kfleet gives %s%s",
                               request->op, request->kbatch == 1 ? "" : "; try without kbatch");
    return kf_arena_printf(
        &job->arena,
        "this ckProfiler %s %s with dtype %s and layout %s; choose another pair, or "
        "a build that has this one",
        refusal == KF_CK_NO_INSTANCES ? "has no instances of" : "does not implement", request->op,
        request->dtype, request->layout);
}

static void refuse(struct kf_job *job, const struct trial *trial)
{
    struct kf_report report = {.status = KF_STATUS_ERROR,
                               .error = kf_arena_strdup(&job->arena, trial->refusal)};
    *KF_PUSH(&job->arena, &report.flags) = KF_FLAG_COMMON_FAULT;
    kf_job_finish(job, &report, NULL);
}

/* Why a run that was not refused and did not crash gave no answer; NULL if it gave one. */
static const char *find_fault(struct kf_job *job, const struct kf_ck_output *output,
                              const struct kf_outcome *outcome)
{
    const struct kf_ck_result *result = &output->result;
    const struct state *state = job->state;
    int code = WEXITSTATUS(outcome->ending.status);
    if (outcome->out->tail.size)
        return "ckProfiler printed more than the limit of 16 MiB";
    if (output->stray_mismatch)
        return "an instance failed verification, and the output does not show which";
    if (!result->best && result->incorrect.count)
        return "every instance that ran failed verification";
    bool explained = code == 1 && (result->incorrect.count || state->op->may_invert_exit);
    bool finished = output->concluded || (result->best ? !code : result->unsupported > 0);
    if ((code && !explained) || !finished)
        return kf_arena_printf(&job->arena, "ckProfiler %s and gave no result%s",
                               kf_process_end_describe(&job->arena, &outcome->ending),
                               kf_transcript_last_line(outcome->out, &job->arena));
    if (!result->best && result->untimed)
        return "no instance has a time above zero; the shape may be too small to time";
    return NULL;
}

static void answer(struct kf_job *job, struct kf_ck_output *output)
{
    const struct kf_ck_request *request = job->request;
    struct kf_ck_result *result = &output->result;
    struct kf_report report = {.status = KF_STATUS_OK};
    if (!result->best)
        report = (struct kf_report){.status = KF_STATUS_UNSUPPORTED,
                                    .error = "no instance supports this shape"};
    if (result->incorrect.count)
        *KF_PUSH(&job->arena, &report.flags) = "some_incorrect";
    if (result->untimed || (result->best && result->best->ms < SHORTEST_MS))
        *KF_PUSH(&job->arena, &report.flags) = "too_short";
    if (request->M != request->N && output->M == request->N && output->N == request->M)
        *KF_PUSH(&job->arena, &report.flags) = "swapped";
    if (job->foreign) {
        *KF_PUSH(&job->arena, &report.flags) = "gpu_shared";
        report.disturbed = true;
    }
    result->arguments = ((const struct state *)job->state)->arguments;
    result->verified = true;
    kf_job_finish(job, &report, result);
}

static struct kf_ck_output read_output(struct kf_job *job, const struct kf_outcome *outcome)
{
    const struct state *state = job->state;
    struct kf_bytes shown = kf_transcript_text(outcome->out, &job->arena, KF_MAX_OUTPUT, NULL);
    kf_transcript_add(&job->log, shown.data, shown.size);
    return kf_ck_parse(&job->arena, kf_buf_bytes(&outcome->out->head), state->op->verifies_late);
}

static void on_rechecked(struct kf_job *job, const struct kf_outcome *outcome)
{
    struct state *state = job->state;
    struct kf_ck_output check = read_output(job, outcome);
    if (outcome->failure)
        kf_job_fail(job, outcome->status, "%s", outcome->failure);
    else if (!find_fault(job, &check, outcome) && kf_ck_recheck(&job->arena, &state->timed, &check))
        answer(job, &state->timed);
    else
        kf_job_fail(job, KF_STATUS_ERROR, "%s", state->fault);
}

static void on_ended(struct kf_job *job, const struct kf_outcome *outcome)
{
    struct kf_arena *arena = &job->arena;
    const struct kf_ck_request *request = job->request;
    struct state *state = job->state;
    const struct kf_process_end *ending = &outcome->ending;
    struct kf_ck_output output = read_output(job, outcome);
    /* Two older forms differ only in a value, so the wrong one of those is "not implemented". */
    bool misfit = output.refusal == KF_CK_USAGE ||
                  (output.refusal == KF_CK_NOT_IMPLEMENTED && state->form != state->op->forms);
    if (misfit && state->form[1] && request->kbatch == 1) {
        state->form++;
        run(job);
        return;
    }
    struct trial *trial = trial_of(job);
    trial->wait_until_ms = kf_now_ms();
    const char *fault;
    if (output.refusal) {
        snprintf(trial->refusal, sizeof trial->refusal, "%s", explain_refusal(job, output.refusal));
        refuse(job, trial);
    } else if (outcome->failure) {
        kf_job_fail(job, outcome->status, "%s", outcome->failure);
    } else if (ending->start_error) {
        kf_job_fail(job, KF_STATUS_ERROR, "cannot run %s: %s", profiler_path(job),
                    strerror(ending->start_error));
    } else if (WIFSIGNALED(ending->status) || WEXITSTATUS(ending->status) > 128) {
        /* Above 128: a wrapper script has passed on a signal. */
        kf_job_fail(job, KF_STATUS_CRASHED, "ckProfiler %s%s",
                    kf_process_end_describe(arena, ending),
                    kf_transcript_last_line(outcome->out, arena));
    } else if (!(fault = find_fault(job, &output, outcome))) {
        answer(job, &output);
    } else if (!outcome->out->tail.size && !output.result.best &&
               (output.result.incorrect.count || output.stray_mismatch) && output.concluded) {
        state->timed = output;
        state->fault = fault;
        run(job);
    } else {
        kf_job_fail(job, KF_STATUS_ERROR, "%s", fault);
    }
}

static void await_trial(struct kf_job *job, const struct kf_outcome *outcome)
{
    (void)outcome;
    struct trial *trial = trial_of(job);
    if (trial->refusal[0]) {
        refuse(job, trial);
    } else if (kf_now_ms() < trial->wait_until_ms) {
        kf_job_pause(job, TRIAL_POLL_MS, await_trial);
    } else {
        if (!trial->wait_until_ms)
            trial->wait_until_ms = kf_now_ms() + TRIAL_MS;
        struct state *state = job->state;
        state->form = state->op->forms;
        run(job);
    }
}

static void start(struct kf_job *job)
{
    const struct kf_ck_request *request = job->request;
    struct state *state = job->state = KF_NEW(&job->arena, struct state);
    struct kf_error err;
    if (kf_ck_op_find(request->op, &state->op, &err) < 0)
        kf_job_fail(job, KF_STATUS_ERROR, "%s", err.text);
    else if (state->op->preshuffles && (request->N % 32 || request->K % 16))
        kf_job_fail(job, KF_STATUS_UNSUPPORTED,
                    "preshuffling needs N to be a multiple of 32 and K of 16; ckProfiler does not "
                    "check, and would overrun its buffer");
    else
        await_trial(job, NULL);
}

const struct kf_family_runner kf_ck_runner = {probe, start, NULL};
