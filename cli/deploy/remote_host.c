#include "cli/deploy/remote_host.h"

#include "common/clock.h"
#include "common/text.h"
#include "proto/selector.h"

#define CALL_MS (180 * KF_SECOND)
#define SERVICE_MARK "\nservice:\n"

/* Between two calls may lie an upload on the slowest link, or the wait for a new agent. */
enum { LOCK_S = 600, LOCKED_STATUS = 75 };

extern const char kf_host_script[];

int kf_remote_host_connect(struct kf_remote_host *remote, struct kf_error *err)
{
    const struct kf_login *login = &remote->rollout->target->ssh;
    struct kf_ssh_options options = remote->rollout->all->ssh;
    options.destination = remote->rollout->row.host;
    options.user = login->user;
    options.port = login->port;
    options.identity_file = login->identity_file;
    options.jump = login->jump;
    return remote->ssh ? 0 : kf_ssh_open(&options, &remote->ssh, err);
}

void kf_remote_host_disconnect(struct kf_remote_host *remote)
{
    kf_ssh_close(remote->ssh);
    remote->ssh = NULL;
}

static const char *script_for(struct kf_remote_host *remote, const char *const *words)
{
    struct kf_arena *arena = &remote->rollout->arena;
    struct kf_buf script = {0};
    int64_t lock_s = LOCK_S + remote->rollout->all->report_ms / KF_SECOND;
    /* The survey finds out where the lock is, and so takes it itself. */
    kf_buf_printf(&script, "name=%s mode=%s sudo=%s token=%s lock_seconds=%lld\n%s%s",
                  kf_ssh_quote(arena, remote->rollout->row.host),
                  kf_service_mode_names[remote->mode],
                  kf_remote_host_fact(remote, "sudo") ? "yes" : "", remote->token.text,
                  (long long)lock_s, kf_host_script, remote->facts.count ? "lock\n" : "");
    for (; *words; words++)
        kf_buf_printf(&script, "%s ", kf_ssh_quote(arena, *words));
    return kf_buf_finish(&script, arena).data;
}

static const char *chomp(struct kf_arena *arena, const char *text)
{
    return kf_arena_copy(arena, text, strlen(text) - kf_text_ends(text, "\n"));
}

int kf_remote_host_call(struct kf_remote_host *remote, const char *const *words, const char *input,
                        const char **ret, struct kf_error *err)
{
    struct kf_arena *arena = &remote->rollout->arena;
    struct kf_ssh_outcome outcome;
    int rc;
    if ((rc = kf_remote_host_connect(remote, err)) < 0 ||
        (rc = kf_ssh_run(remote->ssh, arena, script_for(remote, words),
                         (struct kf_bytes){input, input ? strlen(input) : 0}, CALL_MS, &outcome,
                         err)) < 0) {
        kf_remote_host_disconnect(remote);
        return rc;
    }
    remote->locked = *remote->token.text && outcome.status != LOCKED_STATUS;
    if (outcome.status && *outcome.err)
        return kf_fail(err, outcome.status == LOCKED_STATUS ? -EBUSY : -EIO, "%.1000s",
                       chomp(arena, outcome.err));
    if (outcome.status)
        return kf_fail(err, -EIO, "exit status %d", outcome.status);
    if (ret)
        *ret = chomp(arena, outcome.out);
    return 0;
}

static const char *value_of(const char *fact, const char *name)
{
    size_t length = strlen(name);
    return kf_text_starts(fact, name) && fact[length] == '=' && fact[length + 1] ? fact + length + 1
                                                                                 : NULL;
}

const char *kf_remote_host_fact(const struct kf_remote_host *remote, const char *name)
{
    const char *value = NULL;
    for (size_t i = 0; i < remote->facts.count && !value; i++)
        value = value_of(remote->facts.items[i], name);
    return value;
}

int kf_remote_host_survey(struct kf_remote_host *remote, struct kf_error *err)
{
    struct kf_arena *arena = &remote->rollout->arena;
    const char *text;
    if (!remote->rollout->all->dry_run)
        remote->token = kf_hash_hex(kf_hash_random());
    int rc = kf_remote_host_call(remote, KF_WORDS("survey"), NULL, &text, err);
    if (rc < 0)
        return rc;
    const char *mark = strstr(text, SERVICE_MARK);
    if (mark) {
        remote->service = kf_arena_printf(arena, "%s\n", mark + strlen(SERVICE_MARK));
        text = kf_arena_copy(arena, text, (size_t)(mark - text));
    }
    remote->facts = kf_strings_split(arena, text, '\n');
    const char *mode = kf_text_or(kf_remote_host_fact(remote, "mode"), "");
    int found = kf_enum_find(kf_service_mode_names, mode, strlen(mode));
    if (found < 0 || !kf_remote_host_fact(remote, "hostname"))
        return kf_fail(err, -EIO, "its shell gave an odd answer: %.200s", text);
    remote->mode = (enum kf_service_mode)found;
    return 0;
}

void kf_remote_host_note(struct kf_remote_host *remote, const char *text)
{
    struct kf_rollout *rollout = remote->rollout;
    *KF_PUSH(&rollout->arena, &rollout->row.notes) = text;
}

/* Only what is plainly wrong. The coordinator judges the very GPUs that the agent reports. */
static int check_gpus(struct kf_remote_host *remote, struct kf_error *err)
{
    struct kf_rollout *rollout = remote->rollout;
    const struct kf_target *target = rollout->target;
    const char *first = kf_remote_host_fact(remote, "gpu");
    bool fits = !first && kf_remote_host_fact(remote, "driver");
    size_t count = 0;
    KF_EACH (fact, remote->facts) {
        const char *gpu = value_of(*fact, "gpu");
        count += gpu != NULL;
        fits |= gpu && target->device && kf_device_is(gpu, target->device);
    }
    if (first)
        rollout->row.gpus = kf_arena_printf(&rollout->arena, "%zu x %s", count, first);
    if (fits || !target->device)
        return 0;
    return kf_fail(err, -EIO,
                   "it has %s, but target %s is for %s; move it, or set the target's `device`",
                   kf_text_or(first, "no GPU driver"), target->name, target->device);
}

/* A fault is only noted: the other stacks, and kinds that need no Python, still work. */
static int check_stack(struct kf_remote_host *remote, const struct kf_stack *stack,
                       struct kf_error *err)
{
    struct kf_arena *arena = &remote->rollout->arena;
    struct kf_strings words = {0};
    const char *answer = "";
    *KF_PUSH(arena, &words) = "check_python";
    *KF_PUSH(arena, &words) = stack->python;
    KF_EACH (variable, stack->variables)
        *KF_PUSH(arena, &words) = *variable;
    *KF_PUSH(arena, &words) = NULL;
    int rc = kf_remote_host_call(remote, words.items, NULL, &answer, err);
    if (rc == -ENOTCONN)
        return rc;
    if (!strstr(answer, "torch=yes"))
        kf_remote_host_note(remote,
                            kf_arena_printf(arena, "stack %s: %s %s%s", stack->name, stack->python,
                                            rc < 0 ? "does not run: " : "has no PyTorch",
                                            rc < 0 ? err->text : ""));
    return 0;
}

int kf_remote_host_check(struct kf_remote_host *remote, struct kf_error *err)
{
    struct kf_rollout *rollout = remote->rollout;
    struct kf_remote found;
    int rc =
        kf_remote_examine(remote->ssh, &rollout->arena, &rollout->all->executable, &found, err);
    if (rc == 0)
        rc = check_gpus(remote, err);
    KF_EACH (stack, rollout->target->stacks)
        if (rc == 0 && stack->python && !stack->image)
            rc = check_stack(remote, stack, err);
    return rc;
}
