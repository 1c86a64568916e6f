#include "agent/stacks/images.h"

#include "agent/process/container.h"
#include "agent/stacks/offers.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "lib/host/fingerprint.h"
#include "proto/codec/json_codec.h"

enum { LIMIT_S = 1800, PULL_LIMIT_S = 4 * 3600, PAUSE_MS = 3000, LONGEST_PAUSE_MS = 600000 };

/* The task's own stack is this host at first, and then the image that was found. */
struct resolving {
    struct kf_live_stack scratch, *stack;
    struct kf_executor executor;
    struct kf_image image;
    struct kf_image_contents contents;
    struct kf_hash file; /* the fingerprint of a SIF file, from before it was hashed */
    bool pulled;
};

void kf_resolver_stop(struct kf_resolver *resolver)
{
    if (!resolver->task)
        return;
    struct resolving *resolving = resolver->task->job.state;
    kf_task_free(resolver->task);
    kf_executor_done(&resolving->executor);
    free(resolving);
    resolver->task = NULL;
}

void kf_resolver_await(struct kf_live_stack *stack)
{
    struct kf_resolver *resolver = &stack->resolver;
    if (!stack->given.image || resolver->awaited || resolver->pulling)
        return;
    kf_resolver_stop(resolver); /* a look that is under way may have missed the change */
    resolver->awaited = true;
    resolver->pull_ms = 0;
}

static bool has_failed(struct kf_job *job, const struct kf_outcome *outcome, const char *what)
{
    const struct resolving *resolving = job->state;
    if (!outcome->failure && !outcome->ending.start_error && !outcome->ending.status)
        return false;
    kf_job_fail(job, KF_STATUS_ERROR, "cannot %s the image %s%s%s", what, resolving->image.name,
                outcome->failure ? ": " : "",
                kf_text_or(outcome->failure, kf_transcript_last_line(outcome->err, &job->arena)));
    return true;
}

static void on_surveyed(struct kf_job *job, const struct kf_outcome *outcome)
{
    struct resolving *resolving = job->state;
    struct kf_error err;
    if (has_failed(job, outcome, "use"))
        return;
    if (kf_json_parse(&job->arena, &kf_image_contents_table, kf_buf_bytes(&outcome->out->head),
                      &resolving->contents, &err) < 0)
        kf_job_fail(job, KF_STATUS_ERROR, "the image's contents: %s", err.text);
    else
        kf_job_finish(job, &(struct kf_report){0}, NULL);
}

static bool is_known(const struct kf_live_stack *stack, const char *id)
{
    return stack->launcher.image && kf_text_equal(stack->launcher.image->id, id);
}

static void survey(struct kf_job *job)
{
    struct kf_arena *arena = &job->arena;
    struct resolving *resolving = job->state;
    const struct kf_stack *given = &resolving->stack->given;
    struct kf_launcher *launcher = &resolving->scratch.launcher;
    struct kf_error err;
    if (is_known(resolving->stack, resolving->image.id)) {
        kf_job_finish(job, &(struct kf_report){0}, NULL);
        return;
    }
    *launcher = (struct kf_launcher){.variables = &given->variables, .image = &resolving->image};
    if (kf_container_program(arena, job->host->folder, NULL, &launcher->program, &err) < 0) {
        kf_job_fail(job, KF_STATUS_ERROR, "%s", err.text);
        return;
    }
    struct kf_buf text = {0};
    struct kf_job_command command = {.words = kf_launch_self(arena, launcher), .folder = "/"};
    kf_json_put_struct(&text, &kf_stack_table,
                       &(struct kf_stack){"", given->python, .tools = given->tools});
    KF_ADD_WORDS(arena, &command.words, "supervise", "survey", kf_buf_finish(&text, arena).data);
    kf_job_run(job, &command, on_surveyed);
}

static kf_job_next on_inspected;

static void run_here(struct kf_job *job, struct kf_strings words, kf_job_next *next)
{
    kf_job_run(job, &(struct kf_job_command){.words = words, .folder = "/"}, next);
}

static void on_pulled(struct kf_job *job, const struct kf_outcome *outcome)
{
    const struct resolving *resolving = job->state;
    if (!has_failed(job, outcome, "find or pull"))
        run_here(job, kf_image_inspect(&job->arena, &resolving->image), on_inspected);
}

static void on_inspected(struct kf_job *job, const struct kf_outcome *outcome)
{
    struct resolving *resolving = job->state;
    struct kf_live_stack *stack = resolving->stack;
    struct kf_image *image = &resolving->image;
    image->id = kf_image_id(&job->arena, kf_buf_text(&outcome->out->head));
    if (image->id) {
        survey(job);
    } else if (image->runtime == KF_APPTAINER || resolving->pulled) {
        if (!has_failed(job, outcome, "read"))
            kf_job_fail(job, KF_STATUS_ERROR, "%s gave no id for %s", image->program, image->name);
    } else if (kf_now_ms() < stack->resolver.pull_ms) {
        kf_job_fail(job, KF_STATUS_ERROR, "%s", kf_text_or(stack->resolver.problem, "no image"));
    } else {
        resolving->pulled = stack->resolver.pulling = true;
        kf_offers_plan(stack);
        kf_job_allow(job, PULL_LIMIT_S);
        run_here(job, kf_image_pull(&job->arena, image), on_pulled);
    }
}

static void start(struct kf_live_stack *stack)
{
    struct resolving *resolving = kf_alloc(sizeof *resolving);
    resolving->stack = stack;
    resolving->scratch.host = resolving->executor.host = stack->host;
    stack->resolver.task = kf_task_new(&resolving->executor, &resolving->scratch, NULL, LIMIT_S);
    struct kf_job *job = &stack->resolver.task->job;
    struct kf_image *image = &resolving->image;
    struct kf_error err;
    job->state = resolving;
    if (kf_image_of(&job->arena, &stack->given, image, &err) < 0) {
        kf_job_fail(job, KF_STATUS_ERROR, "%s", err.text);
        return;
    }
    image->folder = stack->host->folder;
    if (image->runtime != KF_APPTAINER) {
        run_here(job, kf_image_inspect(&job->arena, image), on_inspected);
        return;
    }
    resolving->file = kf_fingerprint(&(struct kf_strings){&image->name, 1, 0});
    if (stack->launcher.image && kf_hash_equal(resolving->file, stack->resolver.file)) {
        image->id = stack->launcher.image->id;
        survey(job);
        return;
    }
    struct kf_strings words = kf_launch_self(&job->arena, &resolving->scratch.launcher);
    KF_ADD_WORDS(&job->arena, &words, "supervise", "sha256", image->name);
    run_here(job, words, on_inspected);
}

static void conclude(struct kf_live_stack *stack)
{
    struct kf_resolver *resolver = &stack->resolver;
    const struct resolving *resolving = resolver->task->job.state;
    const char *problem = resolver->task->report.error;
    struct kf_error err;
    bool changed = problem ? stack->launcher.image != NULL : !is_known(stack, resolving->image.id);
    if (changed)
        kf_fork_server_stop(&stack->server);
    if (changed && !problem) {
        kf_log(KF_LOG_INFO, "stack %s is the image %s", stack->given.name, resolving->image.id);
        if (kf_live_stack_enter(stack, &resolving->image, &resolving->contents, &err) < 0)
            problem = err.text;
    }
    if (problem)
        stack->launcher.image = NULL;
    /* Pulls and containers that fail are tried less and less often. */
    resolver->back_off_ms =
        problem ? KF_MIN(KF_MAX(2 * resolver->back_off_ms, PAUSE_MS), LONGEST_PAUSE_MS) : 0;
    if (problem && resolving->pulled)
        resolver->pull_ms = kf_now_ms() + KF_MAX(resolver->back_off_ms, 60 * KF_SECOND);
    resolver->due_ms =
        kf_now_ms() + (problem && resolving->image.id ? resolver->back_off_ms : PAUSE_MS);
    changed |= resolver->awaited || resolver->pulling || !kf_text_equal(problem, resolver->problem);
    resolver->file = resolving->file;
    resolver->awaited = resolver->pulling = false;
    kf_replace(&resolver->problem, problem);
    kf_resolver_stop(resolver);
    if (changed)
        kf_offers_plan(stack);
}

void kf_resolver_advance(struct kf_live_stack *stack)
{
    struct kf_resolver *resolver = &stack->resolver;
    /* Each command has its own stack checked, so between commands nobody needs to know. */
    bool due = stack->given.image && (!stack->from_client || stack->users) &&
               kf_now_ms() >= resolver->due_ms && !stack->host->timing_cpu;
    bool wanted = resolver->awaited && (!stack->from_client || stack->users);
    if (!resolver->task && (wanted || due))
        start(stack);
    if (!resolver->task)
        return;
    kf_task_advance(resolver->task);
    if (resolver->task->state != KF_TASK_RUNNING)
        conclude(stack);
}
