#include "cli/deploy/coordinator_calls.h"

#include "common/clock.h"
#include "common/text.h"

enum { POLL_MS = 100 };

static int call(struct kf_rollout *rollout, struct kf_arena *arena, enum kf_message_type type,
                const struct kf_table *table, const void *body, const struct kf_table *reply_table,
                void *reply, struct kf_error *err)
{
    struct kf_deployment *all = rollout->all;
    pthread_mutex_lock(&all->client_lock);
    int rc = kf_client_call(all->client, arena, type, table, body, reply_table, reply, err);
    pthread_mutex_unlock(&all->client_lock);
    return rc;
}

static const char *key_in(struct kf_rollout *rollout, const struct kf_key_list *list)
{
    KF_EACH (key, list->keys)
        if (key->role == KF_ROLE_AGENT && strcmp(key->name, rollout->row.host) == 0)
            return kf_arena_strdup(&rollout->arena, key->public_key);
    return NULL;
}

int kf_coordinator_find_key(struct kf_rollout *rollout, bool on_host, struct kf_error *err)
{
    rollout->enrolled = key_in(rollout, &rollout->all->keys);
    if (on_host == (rollout->enrolled != NULL))
        return 0;
    struct kf_arena arena = {0};
    struct kf_key_list list = {0};
    int rc = call(rollout, &arena, KF_MSG_KEYS, NULL, NULL, &kf_key_list_table, &list, err);
    if (rc == 0)
        rollout->enrolled = key_in(rollout, &list);
    kf_arena_done(&arena);
    return rc;
}

int kf_coordinator_enrol(struct kf_rollout *rollout, const char *public_key, struct kf_error *err)
{
    struct kf_enrolment key = {rollout->row.host, KF_ROLE_AGENT, .public_key = public_key};
    return call(rollout, &rollout->arena, KF_MSG_ENROL, &kf_enrolment_table, &key, NULL, NULL, err);
}

int kf_coordinator_revoke(struct kf_rollout *rollout, struct kf_error *err)
{
    struct kf_enrolment key = {.name = rollout->row.host};
    return call(rollout, &rollout->arena, KF_MSG_REVOKE, &kf_enrolment_table, &key, NULL, NULL,
                err);
}

int kf_coordinator_look(struct kf_rollout *rollout, struct kf_host_status *ret,
                        struct kf_error *err)
{
    struct kf_arena arena = {0};
    struct kf_status_request request = {.on =
                                            kf_arena_printf(&arena, "host=%s", rollout->row.host)};
    struct kf_fleet_status status = {0};
    int rc = call(rollout, &arena, KF_MSG_STATUS, &kf_status_request_table, &request,
                  &kf_fleet_status_table, &status, err);
    if (rc == 0 && status.problem)
        rc = kf_fail(err, -EIO, "the coordinator takes no work: %s", status.problem);
    else if (rc == 0 && status.hosts.count) {
        status.hosts.items->slots.count = 0;
        *ret = *(struct kf_host_status *)kf_table_clone(&rollout->arena, &kf_host_status_table,
                                                        status.hosts.items);
    } else if (rc != -ENOTCONN)
        rc =
            kf_fail(err, -EIO,
                    "the coordinator does not know it; send it SIGHUP to read the inventory again");
    kf_arena_done(&arena);
    return rc;
}

int kf_coordinator_await(struct kf_rollout *rollout, struct kf_hash old_boot, int64_t limit_ms,
                         struct kf_host_status *ret, struct kf_error *err)
{
    for (int64_t deadline = kf_now_ms() + limit_ms;; kf_sleep_ms(POLL_MS)) {
        int rc = kf_coordinator_look(rollout, ret, err);
        if (rc < 0 || (!kf_hash_is_zero(ret->boot) && !kf_hash_equal(ret->boot, old_boot)))
            return rc;
        if (kf_now_ms() > deadline)
            return kf_fail(err, -ETIMEDOUT, "the agent did not report to %s within %g s",
                           rollout->all->address, (double)limit_ms / KF_SECOND);
    }
}

static int hold(struct kf_rollout *rollout, const char *reason, struct kf_tally *ret,
                struct kf_error *err)
{
    struct kf_arena arena = {0};
    struct kf_hold request = {.host = rollout->row.host, .reason = reason, .passing = true};
    int rc =
        call(rollout, &arena, KF_MSG_HOLD, &kf_hold_table, &request, &kf_tally_table, ret, err);
    kf_arena_done(&arena);
    return rc;
}

int kf_coordinator_drain(struct kf_rollout *rollout, int64_t limit_ms, struct kf_error *err)
{
    for (int64_t deadline = kf_now_ms() + limit_ms; kf_now_ms() < deadline; kf_sleep_ms(POLL_MS)) {
        struct kf_tally held = {0};
        if (kf_deploy_interrupted())
            return kf_fail(err, -EINTR, "interrupted before its agent was touched");
        int rc = hold(rollout, "deploy", &held, err);
        if (rc < 0 || !held.count)
            return rc;
    }
    return kf_fail(err, -ETIMEDOUT, "its jobs still run");
}

int kf_coordinator_resume(struct kf_rollout *rollout, struct kf_error *err)
{
    return hold(rollout, NULL, &(struct kf_tally){0}, err);
}
