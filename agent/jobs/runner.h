/* How the agent runs one kind of job. Each family of kinds has a file here.
 *
 * A runner never waits. Each of its functions does exactly one of two things: it begins a step
 * (kf_job_run, kf_job_ask, kf_job_ask_candidate, kf_job_pause or kf_job_await_worker), naming the
 * function that goes on afterwards; or it ends the job (kf_job_finish, kf_job_found or
 * kf_job_fail). A job may be abandoned between any two of them, so all that a runner keeps must
 * live in the job's arena. */
#pragma once

#include "agent/process/stack.h"
#include "agent/process/worker.h"
#include "proto/kinds/kind.h"
#include "proto/messages/session.h"

/* A job that waits behind this one on its slot, and is of the same kind and environment. */
struct kf_group_member {
    struct kf_hash token;
    const void *request;
    struct kf_bytes answer; /* empty unless the worker has measured it with this job */
};

struct kf_job {
    struct kf_arena arena;
    struct kf_agent_host *host;
    struct kf_live_stack *stack;
    const struct kf_gpu *gpu; /* NULL: the CPU */
    const struct kf_runner *runner;
    void *state; /* the runner's */

    /* These are not set in a probe. */
    struct kf_hash token;
    const void *request;
    const struct kf_env *env;
    struct kf_hash env_hash;
    /* Gives the paths that the probe of its offer watches. They last until its next step. */
    const struct kf_strings *(*offer_watch)(const struct kf_job *job);
    /* The job's own copy of the request's workspace, unless it has none or only candidates need it.
     */
    const char *workspace;
    bool foreign;        /* a foreign process is on the GPU */
    bool was_member;     /* of an earlier job's group */
    bool members_wanted; /* by the slot's worker */
    /* Those that the runner has said may go with it. */
    struct {
        KF_LIST(struct kf_group_member);
    } group_members;

    double timeout_s;
    struct kf_transcript log; /* for `logs`; what a worker prints lands here by itself */
    struct kf_strings watch;  /* a probe adds the paths whose change would alter what it says */
};

struct kf_grouping {
    size_t (*most_members)(const struct kf_job *job);
    bool (*may_join)(const struct kf_job *job, const void *request);
    /* Called once the job has left its slot. False has the group member run again. */
    bool (*report)(struct kf_job *job, const struct kf_group_member *member, struct kf_report *ret);
};

struct kf_family_runner {
    /* Finds the environment of the job's stack and device. Failing gives the offer a problem. */
    void (*probe)(struct kf_job *job);
    void (*start)(struct kf_job *job);
    const struct kf_grouping *grouping; /* NULL: each job runs alone */
};
#define KF_DECLARE_RUNNER(family) extern const struct kf_family_runner kf_##family##_runner;
KF_FAMILIES(KF_DECLARE_RUNNER)

struct kf_runner {
    const struct kf_kind *kind;
    const struct kf_family_runner *family;
};
extern const struct kf_runner *const kf_runners[]; /* NULL-terminated */
/* -1 if there is none. */
int kf_runner_index(const char *kind);

/* What came of a step. */
struct kf_outcome {
    /* Set if the step did not run its course: a time-out, or a crash of its worker or supervisor.
     * A command that exits with an error, or cannot be started, has run its course. */
    const char *failure;
    enum kf_status status; /* of that failure */

    struct kf_process_end ending;          /* of a command */
    const struct kf_transcript *out, *err; /* of a command; they last until the next step */
    struct kf_bytes answer;                /* of a worker */
};
typedef void kf_job_next(struct kf_job *job, const struct kf_outcome *outcome);

struct kf_job_command {
    struct kf_strings words;
    struct kf_strings variables; /* beyond the stack's and the GPU's */
    const char *folder;          /* NULL: the workspace, or else the scratch folder */
    /* For a parser: `out` takes both streams, in order, and its head holds 16 MiB of them. */
    bool whole_output;
    bool reads_counters; /* of a GPU, for which a container needs a right */
};

#define KF_ADD_WORDS(arena, words, ...)                                                            \
    kf_add_words(arena, words, (const char *const[]){__VA_ARGS__, NULL})
void kf_add_words(struct kf_arena *arena, struct kf_strings *words, const char *const *added);
/* Adds the words that run the worker's code in the stack's Python, in a mode such as "view". */
int kf_job_add_python(struct kf_job *job, struct kf_strings *words, const char *mode,
                      struct kf_error *err);

/* The steps share the job's time-out. Starting a worker does not count against it. */
void kf_job_run(struct kf_job *job, const struct kf_job_command *command, kf_job_next *next);
/* Sends the slot's Python worker one line of JSON, which must last as long as the job. If that
 * worker is not in the job's environment, the job is given back instead. */
void kf_job_ask(struct kf_job *job, struct kf_bytes line, kf_job_next *next);
/* The same for the slot's candidate for the request's workspace, which is started if need be.
 * `order` is JSON. Meanwhile the slot's worker awaits its next line. */
struct kf_candidate_order {
    struct kf_bytes order;
    bool of_baseline;
    bool off_device;   /* it only builds, so others may have the GPU's lock meanwhile */
    bool stops_worker; /* until the candidate has replied */
    int free_s;        /* that it may take before the job's time-out runs */
};
void kf_job_ask_candidate(struct kf_job *job, struct kf_candidate_order order, kf_job_next *next);
void kf_job_retire_candidate(struct kf_job *job, bool of_baseline);
/* Does nothing for a while, which does not count against the time-out. */
void kf_job_pause(struct kf_job *job, int64_t ms, kf_job_next *next);
/* Says whether the slot's later jobs are told of their group members, while this worker lives. */
void kf_job_want_group_members(struct kf_job *job, bool wanted);
/* Has the next question go to a new worker. */
void kf_job_retire_worker(struct kf_job *job);
/* Gives the steps that follow a time-out of their own. */
void kf_job_allow(struct kf_job *job, double seconds);
/* For a probe: starts a worker, whose files join job->watch. kf_job_worker_env then works. */
void kf_job_await_worker(struct kf_job *job, kf_job_next *next);
struct kf_env kf_job_worker_env(struct kf_job *job);
/* A folder that is empty when the job starts and emptied after it; NULL if it cannot be made. */
const char *kf_job_scratch(struct kf_job *job, struct kf_error *err);

/* Before kf_job_finish: brings back the files of `folder` (NULL: the workspace, or else the scratch
 * folder) that a name or glob matches. They become the result's artifacts, under their paths from
 * that folder, and the job ends once the coordinator has them. */
void kf_job_attach(struct kf_job *job, const char *folder, const char *glob);

/* The runner sets what it knows: status, error, flags, result and so on. The output is job->log,
 * unless the report has one. `result` (may be NULL) is of the kind's result table. */
void kf_job_finish(struct kf_job *job, const struct kf_report *report, const void *result);
void kf_job_found(struct kf_job *job, const struct kf_env *env);
void kf_job_fail(struct kf_job *job, enum kf_status status, const char *format, ...)
    KF_PRINTF(3, 4);

/* The probe of every kind that runs in a stack's PyTorch. `tool_version` (may be NULL) joins the
 * environment that a worker finds. For a kind that runs the user's own code, hashes of the
 * packages' and the compilers' versions are added to it. */
void kf_probe_pytorch(struct kf_job *job, const char *tool_version);
/* The stack's "nvcc" or "hipcc", or NULL. */
const char *kf_job_compiler(struct kf_job *job, const char *name);
