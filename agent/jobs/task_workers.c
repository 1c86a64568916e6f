/* The steps that start a Python worker or a candidate, check its environment, and ask it. */
#include "agent/jobs/task_steps.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "lib/host/python.h"
#include "lib/host/variables.h"

#include <signal.h>

enum { MAX_WORKER_STARTS = 3 };

static struct kf_worker **asked_worker(struct kf_task *task)
{
    return task->candidate ? &task->candidate->worker : &task->executor->worker;
}

void kf_task_dismiss_worker(struct kf_task *task)
{
    if (task->candidate)
        kf_executor_drop_candidate(task->executor, task->candidate);
    else
        kf_worker_dismiss(&task->executor->worker, task->executor);
}

void kf_job_ask(struct kf_job *job, struct kf_bytes line, kf_job_next *next)
{
    kf_task_of(job)->question = line;
    kf_task_begin_step(kf_task_of(job), KF_STEP_QUESTION, next);
}

static bool serves(const struct kf_candidate *candidate, struct kf_job *job, bool of_baseline)
{
    return kf_hash_equal(candidate->workspace, job->runner->kind->workspace(job->request)) &&
           candidate->of_baseline == of_baseline;
}

/* The start of every line that the candidate is sent. */
static const char *preamble(struct kf_job *job, struct kf_transfer *files)
{
    const struct kf_pair settings[] = {{"folder", files->folder},
                                       {"tool_version", job->env->tool_version},
                                       {"nvcc", kf_job_compiler(job, "nvcc")},
                                       {"hipcc", kf_job_compiler(job, "hipcc")}};
    struct kf_buf line = {0};
    for (size_t i = 0; i < KF_COUNT(settings); i++) {
        kf_buf_printf(&line, "%c\"%s\":", i ? ',' : '{', settings[i].name);
        kf_json_put_text(&line, kf_text_or(settings[i].value, ""));
    }
    return kf_buf_finish(&line, &files->arena).data;
}

void kf_job_ask_candidate(struct kf_job *job, struct kf_candidate_order order, kf_job_next *next)
{
    struct kf_task *task = kf_task_of(job);
    struct kf_hash workspace = job->runner->kind->workspace(job->request);
    struct kf_candidate *candidate =
        kf_executor_candidate(task->executor, workspace, order.of_baseline);
    struct kf_worker *worker = candidate->worker;
    kf_task_begin_step(task, KF_STEP_QUESTION, next);
    if (!serves(candidate, job, order.of_baseline) || !worker || kf_worker_ended(worker) ||
        worker->generation != job->stack->server.generation) {
        kf_executor_drop_candidate(task->executor, candidate);
        *candidate = (struct kf_candidate){workspace, order.of_baseline,
                                           .files = kf_task_fetch_workspace(job)};
        candidate->preamble = preamble(job, candidate->files);
    }
    task->candidate = candidate;
    task->worker_waits = true;
    task->stopped_worker = order.stops_worker && task->executor->worker;
    if (task->stopped_worker)
        kf_supervisor_signal(task->executor->worker->supervisor, SIGSTOP);
    task->free_ms = (int64_t)order.free_s * KF_SECOND;
    task->lock_use = order.off_device && job->gpu ? KF_LOCK_LENT : KF_LOCK_KEPT;
    struct kf_buf line = {0};
    kf_buf_printf(&line, "%s,\"order\":", candidate->preamble);
    kf_buf_add(&line, order.order.data, order.order.size);
    kf_buf_putc(&line, '}');
    task->question = kf_buf_finish(&line, &job->arena);
}

void kf_job_retire_candidate(struct kf_job *job, bool of_baseline)
{
    struct kf_executor *executor = kf_task_of(job)->executor;
    struct kf_candidate *candidate =
        kf_executor_candidate(executor, job->runner->kind->workspace(job->request), of_baseline);
    if (serves(candidate, job, of_baseline))
        kf_executor_drop_candidate(executor, candidate);
}

void kf_job_await_worker(struct kf_job *job, kf_job_next *next)
{
    kf_task_begin_step(kf_task_of(job), KF_STEP_HELLO, next);
}

void kf_job_want_group_members(struct kf_job *job, bool wanted)
{
    struct kf_worker *worker = kf_task_of(job)->executor->worker;
    if (worker)
        worker->wants_group_members = wanted;
}

void kf_job_retire_worker(struct kf_job *job)
{
    struct kf_executor *executor = kf_task_of(job)->executor;
    kf_task_dismiss_worker(kf_task_of(job));
    /* Its successor gets ready while it dies. A failure shows when that one is needed. */
    if (job->request && job->stack->server.ready && !executor->worker)
        kf_worker_start(&job->stack->server, job->gpu, &executor->worker, NULL);
}

struct kf_env kf_job_worker_env(struct kf_job *job)
{
    const struct kf_env *said = &(*asked_worker(kf_task_of(job)))->hello->environment;
    struct kf_env env = *(struct kf_env *)kf_table_clone(&job->arena, &kf_env_table, said);
    env.variables =
        kf_variables_recorded(&job->arena, &env.variables, &job->stack->given.variables);
    /* PyTorch often gives an AMD GPU no name, or that of a whole family. */
    if (job->gpu && job->gpu->vendor == &kf_vendor_amd)
        env.device = job->gpu->name;
    /* These can change under a worker, and it is the agent that watches them. */
    if (job->gpu && job->gpu->power_limit_w.has)
        env.power_limit_w = job->gpu->power_limit_w;
    if (job->gpu && job->gpu->driver[0])
        env.driver_version = kf_arena_strdup(&job->arena, job->gpu->driver);
    return env;
}

static bool worker_is_as_offered(struct kf_job *job, struct kf_worker *worker)
{
    if (kf_hash_equal(worker->checked_env, job->env_hash))
        return true;
    struct kf_env said = kf_job_worker_env(job);
    said.tool_version = job->env->tool_version;
    /* A job's own variables are in its key, with the number of threads that they ask for. If they
     * lead to other files, its result is not cached. */
    if (job->stack->base) {
        said.digests = job->env->digests;
        said.variables = job->env->variables;
        said.units = job->gpu ? said.units : job->env->units;
    }
    said = kf_env_project(&said, job->runner->kind->env_parts);
    worker->checked_env = kf_env_hash(&said);
    return kf_hash_equal(worker->checked_env, job->env_hash);
}

static bool end_as_mismatched(struct kf_task *task)
{
    kf_task_dismiss_worker(task);
    task->state = KF_TASK_MISMATCHED;
    return true;
}

/* No probe saw the job's own variables, so another probe would not help. */
static bool blame_variables(struct kf_task *task, const char *why)
{
    why = kf_arena_printf(&task->job.arena, "with its --env, %s", why);
    kf_task_dismiss_worker(task);
    return kf_task_end_step(task, (struct kf_outcome){.failure = why, .status = KF_STATUS_ERROR});
}

static const char *cause_of_death(struct kf_job *job, const struct kf_worker *worker)
{
    if (!worker->supervisor->ended)
        return "the worker's supervisor was killed";
    return kf_arena_printf(&job->arena, "the Python worker %s%s",
                           kf_process_end_describe(&job->arena, &worker->supervisor->ending),
                           kf_transcript_last_line(&job->log, &job->arena));
}

static bool start_worker(struct kf_task *task)
{
    struct kf_job *job = &task->job;
    struct kf_error err;
    if (!job->stack->python)
        return kf_task_crash_step(task,
                                  "no Python with PyTorch was found; install PyTorch, or name a "
                                  "Python that has it with --python or in the inventory");
    task->worker_starts++;
    /* A worker imports from this file as it goes, and it may have been deleted. */
    if (job->stack->server.ready)
        kf_worker_archive(&job->arena, job->host->folder, NULL);
    int rc = kf_worker_start(&job->stack->server, job->gpu, asked_worker(task), &err);
    if (rc < 0)
        return kf_task_crash_step(task, err.text);
    (*asked_worker(task))->capture.sink = &job->log;
    task->since_wall_ms = KF_MIN(task->since_wall_ms, job->stack->server.started_wall_ms);
    return false;
}

bool kf_suggests_unready_gpus(const char *error, struct kf_bytes output)
{
    static const char *const signs[] = {"system not yet initialized", "SystemNotReady",
                                        "SYSTEM_NOT_READY", "rror 802"};
    for (size_t i = 0; i < KF_COUNT(signs); i++)
        if ((error && strstr(error, signs[i])) ||
            (output.size && memmem(output.data, output.size, signs[i], strlen(signs[i]))))
            return true;
    return false;
}

/* For a worker that has died, or is of another stack or an earlier fork server. */
static bool replace_worker(struct kf_task *task)
{
    struct kf_executor *executor = task->executor;
    struct kf_job *job = &task->job;
    const struct kf_worker *worker = *asked_worker(task);
    const char *why = NULL;
    kf_fork_server_poll(&job->stack->server);
    if (task->worker_starts && job->stack->server.failure && job->stack->base)
        return blame_variables(task, job->stack->server.failure);
    if (task->worker_starts && job->stack->server.failure && job->request)
        return end_as_mismatched(task); /* a new probe will say what is wrong */
    if (task->worker_starts && job->stack->server.failure) {
        why = job->stack->server.failure;
    } else if (task->worker_starts && worker->hello && worker->hello->error) {
        why = kf_arena_strdup(&job->arena, worker->hello->error);
        /* Nothing of the job has run, so a probe of this GPU alone will fail too and say why. */
        task->cannot_open_gpu = job->gpu && job->request && !task->set_up && !job->stack->base &&
                                !job->stack->from_client &&
                                !kf_suggests_unready_gpus(why, (struct kf_bytes){0});
        if (task->cannot_open_gpu)
            return end_as_mismatched(task);
    } else if (task->worker_starts >= MAX_WORKER_STARTS) {
        why = cause_of_death(job, worker);
    }
    kf_worker_dismiss(asked_worker(task), executor);
    return why ? kf_task_crash_step(task, why) : start_worker(task);
}

static bool advance_to_worker(struct kf_task *task)
{
    struct kf_job *job = &task->job;
    struct kf_worker *worker = *asked_worker(task);
    if (!worker)
        return start_worker(task);
    bool current = worker->generation == job->stack->server.generation;
    worker->capture.sink = current ? &job->log : NULL;
    if (!current || kf_worker_ended(worker) || (worker->hello && worker->hello->error))
        return replace_worker(task);
    if (!worker->hello)
        return false;
    if (task->step == KF_STEP_HELLO) {
        KF_EACH (path, worker->hello->watch)
            if (!kf_strings_contain(&job->watch, *path))
                *KF_PUSH(&job->arena, &job->watch) = kf_arena_strdup(&job->arena, *path);
        return kf_task_end_step(task, (struct kf_outcome){0});
    }
    if (!worker_is_as_offered(job, worker)) {
        if (job->stack->base)
            return blame_variables(task, "Python loads other software than its stack has; set such "
                                         "a variable in a stack, or on one machine in your shell");
        task->unlike_device = true;
        return end_as_mismatched(task);
    }
    if (kf_executor_clear(task->executor)) {
        kf_task_get_under_way(task);
        task->worker_waits = task->candidate;
        if (task->candidate || task->stopped_worker)
            kf_supervisor_signal(worker->supervisor, SIGCONT);
        kf_worker_send(worker, task->question);
    }
    return false;
}

/* A group member's answer starts with its token and a space. */
static bool keep_for_group_member(struct kf_job *job, struct kf_bytes line)
{
    const char *text = line.data;
    KF_EACH (member, job->group_members) {
        struct kf_hex id = kf_hash_hex(member->token);
        if (line.size > sizeof id && memcmp(text, id.text, sizeof id - 1) == 0) {
            member->answer = (struct kf_bytes){text + sizeof id, line.size - sizeof id};
            return true;
        }
    }
    return false;
}

/* ROCm aborts the process when a kernel asserts or reaches outside its memory. */
static const char *kernel_fault(struct kf_job *job)
{
    static const char *const signs[] = {"HSA_STATUS_ERROR_EXCEPTION", "Memory access fault by GPU",
                                        "HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION",
                                        "HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION"};
    struct kf_bytes log = kf_transcript_text(&job->log, &job->arena, KF_MAX_OUTPUT, NULL);
    for (size_t i = 0; job->gpu && log.size && i < KF_COUNT(signs); i++)
        if (memmem(log.data, log.size, signs[i], strlen(signs[i])))
            return kf_arena_printf(&job->arena,
                                   "a kernel failed on the GPU (%s); check indices and values, and "
                                   "bound them with range=LO..HI",
                                   signs[i]);
    return NULL;
}

static bool advance_question(struct kf_task *task)
{
    struct kf_worker *worker = *asked_worker(task);
    struct kf_outcome outcome = {0};
    bool ended = kf_worker_ended(worker);
    while (kf_worker_receive(worker, &task->job.arena, &outcome.answer)) {
        if (task->candidate)
            kf_supervisor_signal(worker->supervisor, SIGSTOP);
        if (task->candidate || !keep_for_group_member(&task->job, outcome.answer))
            return kf_task_end_step(task, outcome);
    }
    if (!ended)
        return false;
    const char *why = cause_of_death(&task->job, worker), *fault = kernel_fault(&task->job);
    kf_job_retire_worker(&task->job);
    if (fault)
        return kf_task_end_step(task,
                                (struct kf_outcome){.failure = fault, .status = KF_STATUS_ERROR});
    return kf_task_crash_step(task, why);
}

bool kf_task_advance_worker(struct kf_task *task)
{
    return task->under_way ? advance_question(task) : advance_to_worker(task);
}
