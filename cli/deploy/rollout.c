/* The steps that one host goes through. */
#include "cli/deploy/coordinator_calls.h"
#include "cli/deploy/remote_host.h"
#include "common/clock.h"
#include "common/text.h"

/* However little a new agent is given, the old one may take this long to come back. */
#define RETURN_MS (60 * KF_SECOND)
#define RENEW_MS (15 * KF_SECOND)
#define FREE_THE_NAME "stop that agent, and `kfleet revoke %s` frees the name"

extern const char kf_sysusers[];

static const char *wanted_service(struct kf_remote_host *remote)
{
    return kf_service_file(&remote->rollout->arena, remote->mode, remote->rollout->row.host,
                           kf_remote_host_fact(remote, "hostname"));
}

static bool has_other_fleets_key(const struct kf_remote_host *remote)
{
    return kf_remote_host_fact(remote, "name") &&
           !kf_text_equal(kf_remote_host_fact(remote, "coordinator_key"),
                          remote->rollout->all->client->credentials.coordinator_key);
}

/* What belongs to another name or fleet, or was set up by hand, is left alone. But two fleets
 * cannot share an address, so a fleet that had ours is one that this one has replaced. */
static int check_ours(struct kf_remote_host *remote, const struct kf_host_status *seen,
                      struct kf_error *err)
{
    const struct kf_rollout *rollout = remote->rollout;
    const char *host = rollout->row.host, *name = kf_remote_host_fact(remote, "name");
    const char *address = kf_remote_host_fact(remote, "coordinator");
    bool foreign = has_other_fleets_key(remote);
    if (foreign && !rollout->all->take_over && !kf_text_equal(address, rollout->all->address))
        return kf_fail(err, -EIO,
                       "it has an agent of the fleet at %s; remove that one first, or give "
                       "--take-over if that fleet is gone",
                       kf_text_or(address, "another address"));
    if (name && strcmp(name, host) != 0)
        return kf_fail(err, -EIO, "it has the agent of %s; remove that one first", name);
    if (!kf_hash_is_zero(seen->boot) && (!name || foreign))
        return kf_fail(err, -EIO,
                       "an agent that this login did not deploy has its name; " FREE_THE_NAME,
                       host);
    if (!rollout->all->remove && rollout->enrolled && !name)
        return kf_fail(err, -EIO, "its key is not on the host; `kfleet revoke %s` frees the name",
                       host);
    return 0;
}

static bool is_current(struct kf_remote_host *remote, const struct kf_host_status *seen)
{
    const struct kf_deployment *all = remote->rollout->all;
    return kf_hash_equal(seen->executable, all->executable.hash) &&
           kf_remote_host_fact(remote, "executable") && kf_remote_host_fact(remote, "enabled") &&
           kf_text_equal(kf_remote_host_fact(remote, "coordinator"), all->address) &&
           kf_text_equal(remote->service, wanted_service(remote));
}

/* A user's manager that does not linger would stop the agent as soon as this login ends. */
static int settle_mode(struct kf_remote_host *remote, struct kf_error *err)
{
    int rc = remote->mode == KF_SERVICE_USER
                 ? kf_remote_host_call(remote, KF_WORDS("linger"), NULL, NULL, err)
                 : 0;
    if (rc != -EIO || remote->service)
        return rc < 0 ? kf_wrap(err, rc, "cannot enable lingering") : 0;
    remote->mode = KF_SERVICE_PROCESS;
    kf_remote_host_note(remote, "lingering is not allowed, so there is no unit");
    return 0;
}

/* A key that was revoked is never enrolled again: the host makes a new one. */
static int settle_key(struct kf_remote_host *remote, struct kf_error *err)
{
    struct kf_rollout *rollout = remote->rollout;
    const struct kf_deployment *all = rollout->all;
    const char *enrolled = rollout->enrolled, *public_key;
    int rc = kf_remote_host_call(
        remote,
        KF_WORDS("make_key", "--name", rollout->row.host, "--address", all->address,
                 kf_arena_printf(&rollout->arena, "--coordinator-key=%s",
                                 all->client->credentials.coordinator_key),
                 enrolled ? kf_arena_printf(&rollout->arena, "--enrolled=%s", enrolled) : NULL),
        NULL, &public_key, err);
    if (rc < 0 || enrolled)
        return rc;
    if (!has_other_fleets_key(remote))
        rc = kf_remote_host_call(remote, KF_WORDS("keep_key"), NULL, NULL, err);
    const char *line = strrchr(public_key, '\n'); /* a login's own files may print first */
    if (rc == 0 && (rc = kf_coordinator_enrol(rollout, line ? line + 1 : public_key, err)) == 0)
        remote->took_over = has_other_fleets_key(remote);
    return rc;
}

/* All that can be done while the old agent works. */
static int prepare(struct kf_remote_host *remote, struct kf_error *err)
{
    struct kf_rollout *rollout = remote->rollout;
    const char *upload;
    int rc;
    rollout->step = "uploading";
    if ((rc = settle_mode(remote, err)) < 0 ||
        (rc = kf_remote_upload(remote->ssh, &rollout->arena, &rollout->all->executable, &upload,
                               err)) < 0)
        return rc;
    if ((rc = kf_remote_host_call(remote, KF_WORDS("try", upload), NULL, NULL, err)) == -EIO)
        return kf_wrap(err, rc, "the executable does not run there");
    if (rc == 0 &&
        (rc = kf_remote_host_call(remote, KF_WORDS("stage", upload), kf_sysusers, NULL, err)) == 0)
        rc = settle_key(remote, err);
    return rc;
}

static int renew_lock(struct kf_remote_host *remote, struct kf_error *err)
{
    int rc = kf_remote_host_call(remote, KF_WORDS("true"), NULL, NULL, err);
    return rc == -ENOTCONN ? kf_remote_host_call(remote, KF_WORDS("true"), NULL, NULL, err) : rc;
}

/* The connection may be lost while the jobs run, and is needed only when they have ended. */
static int drain(struct kf_remote_host *remote, const struct kf_host_status *seen,
                 struct kf_error *err)
{
    int rc;
    remote->rollout->step = "draining";
    while ((rc = kf_coordinator_drain(remote->rollout, RENEW_MS, err)) == -ETIMEDOUT)
        if (renew_lock(remote, err) == -EBUSY)
            return -EBUSY;
    return rc == 0 && seen->busy ? renew_lock(remote, err) : rc;
}

static int start_anew(struct kf_remote_host *remote, struct kf_host_status *seen,
                      struct kf_error *err)
{
    struct kf_rollout *rollout = remote->rollout;
    int rc;
    rollout->step = "starting";
    if ((rc = kf_remote_host_call(remote, KF_WORDS("swap"), wanted_service(remote), NULL, err)) <
            0 ||
        (rc = kf_coordinator_await(rollout, seen->boot, rollout->all->report_ms, seen, err)) < 0)
        return rc;
    if (!kf_hash_equal(seen->executable, rollout->all->executable.hash))
        return kf_fail(err, -EIO, "the agent that reported runs another executable");
    return 0;
}

/* Adds to the failure in `err` what the agent last logged, and how going back went. */
static int roll_back(struct kf_remote_host *remote, bool was_connected, struct kf_error *err)
{
    struct kf_rollout *rollout = remote->rollout;
    struct kf_host_status seen;
    struct kf_error cause = *err;
    const char *log = "", *ran = kf_remote_host_fact(remote, "running");
    rollout->step = "rolling back";
    kf_remote_host_call(remote, KF_WORDS("last_words"), NULL, &log, err);
    bool expected = ran && was_connected && kf_coordinator_look(rollout, &seen, err) == 0;
    int rc =
        kf_remote_host_call(remote, KF_WORDS("roll_back", kf_text_or(ran, "")), NULL, NULL, err);
    if (rc == 0 && expected)
        rc = kf_coordinator_await(rollout, seen.boot, KF_MAX(rollout->all->report_ms, RETURN_MS),
                                  &seen, err);
    if (rc == 0 && ran)
        rollout->row.outcome = "rolled back";
    struct kf_strings lines = kf_strings_split(&rollout->arena, log, '\n');
    return kf_fail(
        err, -EIO, "%s%s%.800s%s", cause.text, *log ? "; it logged: " : "",
        kf_strings_join(&rollout->arena, &lines, " | "),
        rc < 0 ? kf_arena_printf(&rollout->arena, "; going back failed too: %s", err->text) : "");
}

static int tidy(struct kf_remote_host *remote, struct kf_error *err)
{
    return kf_remote_host_call(remote, KF_WORDS("tidy"), NULL, NULL, err);
}

static int replace_agent(struct kf_remote_host *remote, struct kf_host_status *seen,
                         struct kf_error *err)
{
    struct kf_rollout *rollout = remote->rollout;
    int rc;
    /* Time has passed, so look again before the drain and after it. */
    if ((rc = prepare(remote, err)) < 0 || (rc = kf_coordinator_look(rollout, seen, err)) < 0 ||
        (rc = drain(remote, seen, err)) < 0 || (rc = kf_coordinator_look(rollout, seen, err)) < 0) {
        if (rc != -ENOTCONN)
            kf_remote_host_call(remote, KF_WORDS("abandon"), NULL, NULL, &(struct kf_error){""});
        return rc;
    }
    bool was_connected = !kf_hash_is_zero(seen->boot);
    return start_anew(remote, seen, err) < 0 ? roll_back(remote, was_connected, err)
                                             : tidy(remote, err);
}

static int install(struct kf_remote_host *remote, struct kf_host_status *seen, struct kf_error *err)
{
    enum change { NONE, INSTALL, UPGRADE, REPAIR };
    static const char *const outcomes[][2] = {{"unchanged", "unchanged"},
                                              {"installed", "would install"},
                                              {"upgraded", "would upgrade"},
                                              {"repaired", "would repair"}};
    struct kf_rollout *rollout = remote->rollout;
    const struct kf_deployment *all = rollout->all;
    int rc = kf_remote_host_check(remote, err);
    if (rc < 0)
        return rc;
    bool connected = !kf_hash_is_zero(seen->boot);
    /* What a run that was cut short saved is no better than an agent that works. */
    if (connected && kf_remote_host_fact(remote, "unfinished") && !all->dry_run &&
        (rc = tidy(remote, err)) < 0)
        return rc;
    bool runs_other = connected && !kf_hash_equal(seen->executable, all->executable.hash);
    enum change change = is_current(remote, seen) ? NONE
                         : runs_other             ? UPGRADE
                         : remote->service        ? REPAIR
                                                  : INSTALL;
    if (change != NONE && !all->dry_run && (rc = replace_agent(remote, seen, err)) < 0) {
        /* The other fleet's key is back in its place, so the new one must not keep the name. */
        if (remote->took_over && remote->locked)
            kf_coordinator_revoke(rollout, NULL);
        return rc;
    }
    rollout->row.outcome = outcomes[change][all->dry_run];
    if (!kf_hash_is_zero(seen->boot) && kf_text_equal(seen->state, "unfit"))
        return kf_fail(err, -EIO, "it gets no job: %s", kf_text_or(seen->reason, "it is unfit"));
    return 0;
}

static int uninstall(struct kf_remote_host *remote, const struct kf_host_status *seen,
                     struct kf_error *err)
{
    struct kf_rollout *rollout = remote->rollout;
    bool enrolled = rollout->enrolled;
    bool present = enrolled || remote->service || kf_remote_host_fact(remote, "name");
    int rc;
    if (present && !rollout->all->dry_run &&
        ((rc = drain(remote, seen, err)) < 0 ||
         (rc = kf_remote_host_call(remote, KF_WORDS("remove"), NULL, NULL, err)) < 0 ||
         (enrolled && (rc = kf_coordinator_revoke(rollout, err)) < 0)))
        return rc;
    rollout->row.outcome = !present                ? "unchanged"
                           : rollout->all->dry_run ? "would remove"
                                                   : "removed";
    return 0;
}

/* With the lock taken, what the coordinator says of the host no longer changes by another deploy.
 */
static int change_host(struct kf_remote_host *remote, struct kf_error *err)
{
    struct kf_rollout *rollout = remote->rollout;
    struct kf_host_status seen;
    int rc;
    if ((rc = kf_coordinator_find_key(rollout, kf_remote_host_fact(remote, "name"), err)) < 0 ||
        (rc = kf_coordinator_look(rollout, &seen, err)) < 0 ||
        (rc = check_ours(remote, &seen, err)) < 0)
        return rc;
    return rollout->all->remove ? uninstall(remote, &seen, err) : install(remote, &seen, err);
}

int kf_deploy_host(struct kf_rollout *rollout, struct kf_error *err)
{
    struct kf_remote_host remote = {.rollout = rollout};
    struct kf_host_status seen;
    rollout->step = "connecting";
    int rc = kf_coordinator_look(rollout, &seen, err);
    if (rc < 0 || (rc = kf_remote_host_connect(&remote, err)) < 0)
        return rc;
    rollout->step = "checking";
    if ((rc = kf_remote_host_survey(&remote, err)) == 0) {
        rc = change_host(&remote, err);
        rollout->row.service = kf_service_mode_names[remote.mode];
    }
    /* A run that was killed may have left its drain, but one that has the lock still needs it. */
    int resumed = remote.locked ? kf_coordinator_resume(rollout, rc < 0 ? NULL : err) : 0;
    if (remote.locked && remote.ssh && remote.facts.count)
        kf_remote_host_call(&remote, KF_WORDS("unlock"), NULL, NULL, &(struct kf_error){""});
    kf_remote_host_disconnect(&remote);
    return rc < 0 ? rc : resumed;
}
