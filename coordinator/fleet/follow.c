/* follow: passes a reader's question about a running job's output to its agent, and keeps the
 * answer until the reader next asks. Readers who are at the same place share a question. */
#include "common/clock.h"
#include "common/text.h"
#include "coordinator/fleet/internal.h"
#include "coordinator/store/attempts.h"

enum { MOST_QUESTIONS = 256, ASK_AGAIN_MS = 10000, KEEP_MS = 30000 };

struct question {
    struct kf_ring link;
    struct kf_arena arena;
    const char *host;
    struct kf_live_output live;
    bool answered;
    struct kf_hash boot; /* with `session`, in which it was asked */
    int64_t session, asked_ms, wanted_ms;
};

static void drop(struct kf_fleet_service *service, struct question *question)
{
    kf_ring_remove(&question->link);
    service->question_count--;
    kf_arena_done(&question->arena);
    free(question);
}

void kf_follow_expire(struct kf_fleet_service *service, int64_t idle_ms)
{
    KF_RING_EACH (question, &service->questions, struct question, link) {
        if (service->question_count < MOST_QUESTIONS && kf_now_ms() - question->wanted_ms < idle_ms)
            return;
        drop(service, question);
    }
}

static struct question *find(const struct kf_fleet_service *service, const char *host,
                             const struct kf_live_output *live)
{
    KF_RING_EACH (question, &service->questions, struct question, link)
        if (question->live.offset == live->offset &&
            kf_hash_equal(question->live.attempt, live->attempt) &&
            strcmp(question->host, host) == 0)
            return question;
    return NULL;
}

void kf_follow_answered(struct kf_fleet_service *service, const struct kf_agent *agent,
                        const struct kf_live_output *answer)
{
    struct question *question = find(service, agent->host->host.name, answer);
    if (!question || question->answered || answer->data.size > KF_LIVE_BYTES)
        return;
    question->live = *answer;
    question->live.data.data =
        kf_arena_copy(&question->arena, answer->data.data, answer->data.size);
    question->answered = true;
}

static void ask(struct kf_core *core, struct kf_agent *agent, struct question *question)
{
    const struct kf_sched_host *host = agent->host;
    if (question->session == host->session && kf_hash_equal(question->boot, host->boot) &&
        kf_now_ms() - question->asked_ms < ASK_AGAIN_MS)
        return;
    question->boot = host->boot;
    question->session = host->session;
    question->asked_ms = kf_now_ms();
    struct kf_orders *orders = kf_orders_for(core, agent, sizeof question->live);
    *KF_PUSH(&core->held, &orders->follow) = question->live;
}

static struct kf_live_output look_up(struct kf_fleet_service *service, const char *host,
                                     struct kf_live_output live)
{
    struct question *question = find(service, host, &live);
    struct kf_agent *agent = kf_agent_find(service->core, host);
    if ((!question || !question->answered) && (!agent || !agent->host->host.online)) {
        live.over = true;
        return live;
    }
    if (!question) {
        kf_follow_expire(service, KEEP_MS);
        question = kf_alloc(sizeof *question);
        question->host = kf_arena_strdup(&question->arena, host);
        question->live = live;
        service->question_count++;
    }
    question->wanted_ms = kf_now_ms();
    kf_ring_remove(&question->link);
    kf_ring_push_back(&service->questions, &question->link);
    if (!question->answered)
        ask(service->core, agent, question);
    return question->live;
}

int kf_on_follow(const struct kf_call *call, struct kf_error *err)
{
    const struct kf_follow *asked = call->body;
    struct kf_follow reply = {.job = asked->job};
    struct kf_attempt_row attempt;
    int rc =
        kf_store_attempt(call->core->store, call->arena, asked->job, &attempt, &reply.ended, err);
    if (rc < 0)
        return rc;
    reply.attempts = attempt.attempts;
    if (asked->host) {
        reply.host = asked->host;
        reply.live =
            look_up(call->service, asked->host,
                    (struct kf_live_output){asked->live.attempt, .offset = asked->live.offset});
    } else if (attempt.started && !kf_hash_is_zero(attempt.token)) {
        reply.host = attempt.host;
        reply.live.attempt = kf_hash_of(&attempt.token, sizeof attempt.token);
    }
    return kf_reply(call, &kf_follow_table, &reply, err);
}
