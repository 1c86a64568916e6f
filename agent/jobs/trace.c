/* Has a worker measure a trace, and then any ceiling that its roofline lacks. With --ncu, a
 * profiler then reads the counters in another process, so the timing is that of a plain trace.
 *
 * A worker that finds traces light is sent the like ones that follow, to measure together. For
 * a user's own code the worker is the judge. Its orders go to candidates, whose replies go back to
 * it alone, and the like jobs that follow are built with this one. */
#include "proto/kinds/trace.h"

#include "agent/jobs/profile.h"
#include "common/json.h"
#include "common/log.h"
#include "common/scan.h"
#include "common/text.h"
#include "lib/analysis/reports/report.h"
#include "lib/analysis/roofline.h"
#include "lib/host/disk_cache.h"
#include "proto/codec/json_codec.h"

enum { CEILING_LIMIT_S = 120, CEILING_TRIES = 3, MOST_GROUP_MEMBERS = 23, GROUP_LIMIT_S = 10 };
enum { CLOSING_S = 10 }; /* for the judge, once a candidate has used up the time */
enum { MOST_BUILT_AHEAD = 255, AHEAD_LIMIT_S = 90 };

struct group_member {
    const char *id;
    const struct kf_trace_request *trace;
};
static const struct kf_field group_member_fields[] = {
    {KF_FIELD(group_member, id)},
    {KF_FIELD_OPTIONAL(group_member, trace, kf_trace_request)},
};
static KF_TABLE(group_member);

struct question {
    const char *id;
    const struct kf_trace_request *trace;
    struct {
        KF_LIST(struct group_member);
    } group_members;
    bool own;   /* it has a workspace */
    bool built; /* with an earlier job */
    const char *ceiling;
    struct kf_opt_int cache_bytes;
    bool foreign;
};
static const struct kf_field question_fields[] = {
    {KF_FIELD(question, id)},
    {KF_FIELD_OPTIONAL(question, trace, kf_trace_request)},
    {KF_FIELD_LIST(question, group_members, group_member)},
    {KF_FIELD(question, own)},
    {KF_FIELD(question, built)},
    {KF_FIELD(question, ceiling)},
    {KF_FIELD(question, cache_bytes)},
    {KF_FIELD(question, foreign)},
};
static KF_TABLE(question);

struct answer {
    enum kf_status status;
    const char *error;
    bool bad_input, retire, disturbed;
    struct kf_strings retired_roles;
    bool groupable;  /* the worker wants group members */
    double share_ms; /* of its group's time */
    struct kf_strings flags;
    struct kf_opt_int clock_mhz;
    struct kf_trace_result result;
    double value; /* of a ceiling */
};
static const struct kf_field answer_fields[] = {
    {KF_FIELD_ENUM(answer, status, kf_status_names), .flags = KF_REQUIRED},
    {KF_FIELD(answer, error)},
    {KF_FIELD(answer, bad_input)},
    {KF_FIELD(answer, retire)},
    {KF_FIELD(answer, retired_roles)},
    {KF_FIELD(answer, disturbed)},
    {KF_FIELD(answer, groupable)},
    {KF_FIELD(answer, share_ms)},
    {KF_FIELD(answer, flags)},
    {KF_FIELD(answer, clock_mhz)},
    {KF_FIELD_STRUCT(answer, result, kf_trace_result)},
    {KF_FIELD(answer, value)},
};
static KF_TABLE(answer);

struct progress {
    struct kf_report report;
    struct kf_trace_result result;
    struct kf_strings missing; /* units whose ceilings are still to be found */
    double timeout_s;          /* the job's own */
    int tries;                 /* at the first of them */
};

static void probe(struct kf_job *job)
{
    if (kf_kind_is(job->runner->kind->name, kf_kind_trace_ncu.name))
        kf_profile_probe(job);
    else
        kf_probe_pytorch(job, NULL);
}

static void ask(struct kf_job *job, struct question question, kf_job_next *next)
{
    question.cache_bytes = kf_peaks_cache_bytes(job->host->peaks, job->env);
    question.foreign = job->foreign;
    struct kf_buf line = {0};
    kf_json_put_struct(&line, &question_table, &question);
    kf_job_ask(job, kf_buf_finish(&line, &job->arena), next);
}

static struct answer read_answer(struct kf_job *job, const struct kf_outcome *outcome)
{
    struct answer answer = {.status = outcome->status, .error = outcome->failure};
    struct kf_error err;
    if (!outcome->failure &&
        kf_json_parse(&job->arena, &answer_table, outcome->answer, &answer, &err) < 0)
        answer = (struct answer){
            .status = KF_STATUS_CRASHED,
            .error = kf_arena_printf(&job->arena, "the worker's answer: %s", err.text),
            .retire = true};
    KF_EACH (role, answer.retired_roles)
        kf_job_retire_candidate(job, kf_text_equal(*role, "baseline"));
    if (answer.retire)
        kf_job_retire_worker(job);
    return answer;
}

static void finish(struct kf_job *job)
{
    struct progress *progress = job->state;
    struct kf_trace_result *result = &progress->result;
    progress->report.result = kf_pack(&job->arena, &kf_trace_result_table, result);
    if (progress->report.result.size <= KF_MAX_RESULT) {
        kf_job_finish(job, &progress->report, NULL);
        return;
    }
    result->calls.count = 0;
    result->calls_incomplete = true;
    kf_job_finish(job, &progress->report, result);
}

static void on_profiled(struct kf_job *job, struct kf_profile_result *result, const char *folder)
{
    struct progress *progress = job->state;
    (void)folder;
    kf_report_trim(&job->arena, result, KF_MAX_RESULT / 2);
    progress->result.counters = result;
    finish(job);
}

static void add_counters(struct kf_job *job)
{
    struct progress *progress = job->state;
    struct kf_profile_request *request = KF_NEW(&job->arena, struct kf_profile_request);
    request->call = job->request;
    kf_job_allow(job, progress->timeout_s);
    kf_profile(job, request, &progress->report, on_profiled);
}

/* Raise it when the ceilings that agents have kept must be measured again. */
enum { CEILING_METHOD = 2 };

static struct kf_disk_cache_entry ceiling_entry(struct kf_job *job, const char *unit)
{
    const struct kf_trace_request *request = job->request;
    const char *name =
        kf_arena_printf(&job->arena, "%s %s %d%s", kf_hash_hex(job->env_hash).text, unit,
                        CEILING_METHOD, kf_strings_join(&job->arena, &request->job_variables, " "));
    return (struct kf_disk_cache_entry){job->host->folder, "ceilings",
                                        kf_hash_of(name, strlen(name)), &kf_ceiling_table};
}

/* Fills in the value for ceiling->unit, if one is kept; 0 means that the device cannot do such
 * work. Every job of a sweep asks, between two measurements, so the disk is read only once. */
static bool recall_ceiling(struct kf_job *job, struct kf_ceiling *ceiling)
{
    struct kf_agent_host *host = job->host;
    struct kf_disk_cache_entry entry = ceiling_entry(job, ceiling->unit);
    struct kf_ceiling *known = kf_map_get(&host->ceilings, &entry.key, sizeof entry.key), stored;
    if (!known && kf_disk_cache_load(&job->arena, &entry, &stored)) {
        known = kf_table_clone(&host->arena, &kf_ceiling_table, &stored);
        kf_map_put(&host->ceilings, kf_arena_copy(&host->arena, &entry.key, sizeof entry.key),
                   sizeof entry.key, known);
    }
    if (known)
        ceiling->value = known->value;
    return known;
}

static void remember_ceiling(struct kf_job *job, const struct kf_ceiling *ceiling)
{
    struct kf_disk_cache_entry entry = ceiling_entry(job, ceiling->unit);
    kf_disk_cache_save(&entry, ceiling);
}

static void settle_ceiling(struct kf_job *job, struct kf_ceiling ceiling)
{
    struct progress *progress = job->state;
    if (ceiling.value > 0)
        *KF_PUSH(&job->arena, &progress->result.ceilings) = ceiling;
    progress->missing.items++;
    progress->missing.count--;
    progress->tries = 0;
}

static kf_job_next on_ceiling;

static void find_ceilings(struct kf_job *job)
{
    struct progress *progress = job->state;
    while (progress->missing.count) {
        struct kf_ceiling ceiling = {.unit = progress->missing.items[0]};
        if (!recall_ceiling(job, &ceiling)) {
            kf_job_allow(job, CEILING_LIMIT_S);
            ask(job, (struct question){.ceiling = ceiling.unit}, on_ceiling);
            return;
        }
        settle_ceiling(job, ceiling);
    }
    if (kf_kind_is(job->runner->kind->name, kf_kind_trace_ncu.name) &&
        progress->result.kernels.count)
        add_counters(job);
    else
        finish(job);
}

static void on_ceiling(struct kf_job *job, const struct kf_outcome *outcome)
{
    struct progress *progress = job->state;
    struct answer answer = read_answer(job, outcome);
    struct kf_ceiling ceiling = {progress->missing.items[0], answer.value};
    /* A device that cannot do such work answers 0. An error may pass, so it is not kept. */
    if (answer.status == KF_STATUS_OK)
        remember_ceiling(job, &ceiling);
    else
        kf_log(KF_LOG_WARNING, "cannot measure the %s ceiling: %s", ceiling.unit,
               kf_text_or(answer.error, ""));
    if (answer.status != KF_STATUS_CRASHED || ++progress->tries == CEILING_TRIES)
        settle_ceiling(job, ceiling);
    find_ceilings(job);
}

static struct kf_report report_of(const struct answer *answer)
{
    return (struct kf_report){.status = answer->status,
                              .error = answer->error,
                              .bad_input = answer->bad_input,
                              .disturbed = answer->disturbed,
                              .groupable = answer->groupable,
                              .flags = answer->flags,
                              .clock_mhz = answer->clock_mhz,
                              .elapsed_ms = answer->share_ms};
}

static void accept_answer(struct kf_job *job, struct answer answer)
{
    struct progress *progress = job->state;
    struct kf_report report = report_of(&answer);
    kf_job_want_group_members(job, answer.groupable && !job->log.total);
    if (answer.status != KF_STATUS_OK) {
        kf_job_finish(job, &report, NULL);
        return;
    }
    progress->report = report;
    progress->result = answer.result;
    progress->missing = kf_roofline_missing_peaks(&job->arena, job->host->peaks, job->env,
                                                  job->request, &answer.result);
    find_ceilings(job);
}

static kf_job_next on_traced;

/* A candidate's own line follows "=". Only "!" says that the candidate has gone, and why. */
static void on_obeyed(struct kf_job *job, const struct kf_outcome *outcome)
{
    struct kf_buf line = {0};
    if (outcome->failure) {
        kf_buf_printf(&line, "!{\"status\":\"%s\",\"error\":", kf_status_names[outcome->status]);
        kf_json_put_text(&line, outcome->failure);
        kf_buf_putc(&line, '}');
        kf_job_allow(job, CLOSING_S);
    } else {
        kf_buf_putc(&line, '=');
        kf_buf_add(&line, outcome->answer.data, outcome->answer.size - 1);
    }
    kf_job_ask(job, kf_buf_finish(&line, &job->arena), on_traced);
}

/* A judge's order comes after its words: a role, perhaps "new", and what it orders. */
static void on_traced(struct kf_job *job, const struct kf_outcome *outcome)
{
    const char *line = outcome->answer.data;
    const char *json = outcome->failure ? NULL : memchr(line, '{', outcome->answer.size);
    if (!json || json == line) {
        accept_answer(job, read_answer(job, outcome));
        return;
    }
    size_t length = (size_t)(json - line);
    const char *words = kf_arena_printf(&job->arena, "%.*s", (int)length, line);
    bool ahead = kf_word_among("build_ahead", words);
    /* The judge's idle OpenMP threads spin for up to 200 ms, on the cores that a run needs. */
    bool stops_worker = !job->gpu && kf_word_among("run", words);
    struct kf_candidate_order order = {{json, outcome->answer.size - length - 1},
                                       .of_baseline = kf_word_among("baseline", words),
                                       .off_device = ahead || kf_word_among("build", words),
                                       .stops_worker = stops_worker,
                                       .free_s = ahead ? AHEAD_LIMIT_S : 0};
    if (kf_word_among("new", words))
        kf_job_retire_candidate(job, order.of_baseline);
    kf_job_ask_candidate(job, order, on_obeyed);
}

static const char *id_of(struct kf_job *job, struct kf_hash token)
{
    return kf_arena_strdup(&job->arena, kf_hash_hex(token).text);
}

static struct question trace_question(struct kf_job *job)
{
    return (struct question){.id = id_of(job, job->token),
                             .trace = job->request,
                             .own = job->runner->kind->workspace,
                             .built = job->was_member};
}

/* Nobody can tell which of a group failed or printed, so then each is measured alone. */
static void on_group_traced(struct kf_job *job, const struct kf_outcome *outcome)
{
    struct answer answer = read_answer(job, outcome);
    kf_job_allow(job, ((struct progress *)job->state)->timeout_s);
    if (answer.status == KF_STATUS_OK && !answer.retire && !job->log.total) {
        accept_answer(job, answer);
        return;
    }
    kf_transcript_done(&job->log);
    job->group_members.count = 0;
    ask(job, trace_question(job), on_traced);
}

static void start(struct kf_job *job)
{
    struct progress *progress = job->state = KF_NEW(&job->arena, struct progress);
    progress->timeout_s = job->timeout_s;
    struct question question = trace_question(job);
    KF_EACH (member, job->group_members)
        *KF_PUSH(&job->arena, &question.group_members) =
            (struct group_member){id_of(job, member->token), member->request};
    bool together = question.group_members.count && !question.own;
    if (together)
        kf_job_allow(job, KF_MIN(job->timeout_s, GROUP_LIMIT_S));
    ask(job, question, together ? on_group_traced : on_traced);
}

static size_t most_members(const struct kf_job *job)
{
    const struct kf_kind *kind = job->runner->kind;
    if (kind->stays_warm)
        return MOST_BUILT_AHEAD;
    return kind == &kf_kind_trace && job->members_wanted && !job->foreign ? MOST_GROUP_MEMBERS : 0;
}

static bool may_join(const struct kf_job *job, const void *request)
{
    const struct kf_trace_request *leader = job->request, *member = request;
    return kf_hash_equal(leader->workspace, member->workspace);
}

static bool report_group_member(struct kf_job *job, const struct kf_group_member *member,
                                struct kf_report *ret)
{
    struct answer answer;
    if (kf_json_parse(&job->arena, &answer_table, member->answer, &answer, NULL) < 0)
        return false;
    struct kf_strings units = kf_roofline_missing_peaks(&job->arena, job->host->peaks, job->env,
                                                        member->request, &answer.result);
    KF_EACH (unit, units) {
        struct kf_ceiling ceiling = {.unit = *unit};
        if (!recall_ceiling(job, &ceiling))
            return false;
        if (ceiling.value > 0)
            *KF_PUSH(&job->arena, &answer.result.ceilings) = ceiling;
    }
    *ret = report_of(&answer);
    ret->result = kf_pack(&job->arena, &kf_trace_result_table, &answer.result);
    return ret->result.size <= KF_MAX_RESULT;
}

static const struct kf_grouping grouping = {most_members, may_join, report_group_member};

const struct kf_family_runner kf_trace_runner = {probe, start, &grouping};
