#include "agent/stacks/wrapper.h"

#include "agent/stacks/offers.h"
#include "common/clock.h"
#include "lib/host/python.h"

enum { LIMIT_S = 120, PAUSE_PER_RUN = 10, LONGEST_PAUSE_MS = 60000 };

void kf_wrapper_stop(struct kf_wrapper *wrapper)
{
    kf_task_free(wrapper->task);
    if (wrapper->executor)
        kf_executor_done(wrapper->executor);
    free(wrapper->executor);
    wrapper->task = NULL;
    wrapper->executor = NULL;
}

void kf_wrapper_await(struct kf_live_stack *stack)
{
    if (stack->wrapper.awaited) /* a command that waits asks again every few seconds */
        return;
    kf_wrapper_stop(&stack->wrapper); /* a run under way may have missed the change */
    stack->wrapper.awaited =
        !stack->given.image && stack->python && kf_python_is_script(stack->python);
}

static void on_run(struct kf_job *job, const struct kf_outcome *outcome)
{
    struct kf_hash *view = job->state;
    *view = kf_python_view(&job->arena,
                           kf_transcript_text(outcome->out, &job->arena, KF_MAX_OUTPUT, NULL));
    kf_job_finish(job, &(struct kf_report){0}, NULL);
}

static void start(struct kf_live_stack *stack)
{
    struct kf_wrapper *wrapper = &stack->wrapper;
    wrapper->executor = kf_alloc(sizeof *wrapper->executor);
    wrapper->executor->host = stack->host;
    wrapper->task = kf_task_new(wrapper->executor, stack, NULL, LIMIT_S);
    wrapper->started_ms = kf_now_ms();
    struct kf_job *job = &wrapper->task->job;
    job->state = KF_NEW(&job->arena, struct kf_hash);
    struct kf_error err;
    struct kf_job_command command = {.folder = "."};
    if (kf_job_add_python(job, &command.words, "view", &err) < 0)
        kf_job_fail(job, KF_STATUS_ERROR, "%s", err.text);
    else
        kf_job_run(job, &command, on_run);
}

static void conclude(struct kf_live_stack *stack)
{
    struct kf_wrapper *wrapper = &stack->wrapper;
    struct kf_hash view = *(struct kf_hash *)wrapper->task->job.state;
    bool changed = wrapper->known && !kf_hash_equal(view, wrapper->view);
    bool first = !wrapper->known;
    int64_t pause_ms = PAUSE_PER_RUN * (kf_now_ms() - wrapper->started_ms);
    if (kf_hash_is_zero(view))
        pause_ms = KF_MAX(pause_ms, 2 * wrapper->pause_ms);
    kf_wrapper_stop(wrapper);
    wrapper->pause_ms = KF_MIN(KF_MAX(pause_ms, KF_SECOND / 2), LONGEST_PAUSE_MS);
    wrapper->due_ms = kf_now_ms() + wrapper->pause_ms;
    wrapper->unlike_callers = (first || wrapper->unlike_callers) &&
                              !kf_hash_is_zero(stack->given.view) &&
                              !kf_hash_equal(view, stack->given.view);
    wrapper->view = view;
    wrapper->known = true;
    wrapper->awaited = false;
    if (first || changed)
        kf_offers_review(stack, changed);
    kf_wake_at(stack->host, 0);
}

void kf_wrapper_advance(struct kf_live_stack *stack)
{
    struct kf_wrapper *wrapper = &stack->wrapper;
    /* Each command has its own stack checked, so between commands nobody needs to know. */
    bool due = wrapper->known && (!stack->from_client || stack->users) &&
               kf_now_ms() >= wrapper->due_ms && !stack->host->timing_cpu;
    if (!wrapper->task && (wrapper->awaited || due) && kf_offers_use_python(stack))
        start(stack);
    if (!wrapper->task)
        return;
    kf_task_advance(wrapper->task);
    if (wrapper->task->state != KF_TASK_RUNNING)
        conclude(stack);
}
