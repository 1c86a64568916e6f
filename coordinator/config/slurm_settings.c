/* Reads a target's `slurm:`. */
#include "common/text.h"
#include "coordinator/config/inventory.h"
#include "proto/messages/admin.h"

#include <pwd.h>
#include <unistd.h>

enum { MINUTE = 60, HOUR = 3600, DAY = 86400, YEAR = 365 * DAY };

/* Slurm's forms: M, M:S, H:M:S, D-H, D-H:M and D-H:M:S. Gives 0 for any other text. */
static int64_t seconds_in(struct kf_arena *arena, const char *text)
{
    struct kf_strings halves = kf_strings_split(arena, text, '-');
    if (halves.count < 1 || halves.count > 2)
        return 0;
    struct kf_strings parts = kf_strings_split(arena, halves.items[halves.count - 1], ':');
    int64_t days = 0, unit = halves.count == 2 || parts.count == 3 ? HOUR : MINUTE;
    if (parts.count > 3 ||
        (halves.count == 2 && (!kf_parse_int(halves.items[0], &days) || days > YEAR)))
        return 0;
    int64_t seconds = days * DAY;
    KF_EACH (part, parts) {
        int64_t number;
        if (!kf_parse_int(*part, &number) || number > YEAR)
            return 0;
        seconds += number * unit;
        unit /= 60;
    }
    return seconds;
}

static int read_time(struct kf_arena *arena, const struct kf_yaml *node, int64_t *ret,
                     struct kf_error *err)
{
    const char *text = NULL;
    int rc = kf_yaml_text(node, &text, err);
    if (rc < 0 || !text)
        return rc;
    int64_t seconds = seconds_in(arena, text);
    if (seconds < MINUTE || seconds > YEAR)
        return kf_yaml_fail(node, err, "expected from a minute to a year, such as \"1:00:00\"");
    *ret = seconds / MINUTE * MINUTE; /* Slurm counts in minutes */
    return 0;
}

static int read_args(struct kf_arena *arena, const struct kf_yaml *node, struct kf_strings *options,
                     struct kf_error *err)
{
    /* With these the coordinator could not find, count or time its allocations. */
    static const char *const reserved[] = {"--array", "--job-name", "--output",
                                           "--time",  "--wait",     "--wrap"};
    struct kf_strings args = {0};
    int rc = kf_yaml_strings(arena, node, &args, err);
    if (rc < 0)
        return rc;
    KF_EACH (arg, args) {
        const char *name = kf_arena_copy(arena, *arg, strcspn(*arg, "="));
        if (!kf_text_starts(name, "--") || !name[2] || strchr(name, ' '))
            return kf_yaml_fail(node, err, "write '%.80s' as --NAME or --NAME=VALUE", *arg);
        for (size_t i = 0; i < KF_COUNT(reserved); i++)
            if (kf_text_starts(reserved[i], name)) /* sbatch takes abbreviations */
                return kf_yaml_fail(node, err, "%s cannot be given here", reserved[i]);
        *KF_PUSH(arena, options) = *arg;
    }
    return 0;
}

static int read_path(const struct kf_yaml *node, const char **ret, struct kf_error *err)
{
    int rc = kf_yaml_text(node, ret, err);
    if (rc == 0 && node && **ret != '/')
        return kf_yaml_fail(node, err, "expected an absolute path on the cluster's nodes");
    return rc;
}

static int read_user(const struct kf_yaml *node, const char **ret, struct kf_error *err)
{
    int rc = kf_yaml_text(node, ret, err);
    if (rc < 0 || !node)
        return rc;
    const struct passwd *account = getpwnam(*ret);
    if (!account)
        return kf_yaml_fail(node, err, "this machine has no account '%.80s'", *ret);
    if (!account->pw_uid || account->pw_uid == geteuid())
        return kf_yaml_fail(node, err,
                            "that account can read the fleet's keys; name one that owns nothing");
    return 0;
}

int kf_slurm_settings_read(struct kf_arena *arena, const struct kf_yaml *node,
                           const struct kf_slurm_settings **ret, struct kf_error *err)
{
    enum { FIRST_OPTION = 8 }; /* from there on, each is sbatch's option of that name */
    static const char *const keys[] = {"time",         "max_allocations",
                                       "idle_seconds", "poll_seconds",
                                       "executable",   "logs",
                                       "user",         "args",
                                       "partition",    "gres",
                                       "account",      "qos",
                                       "constraint",   NULL};
    if (!node)
        return 0;
    struct kf_slurm_settings *read = KF_NEW(arena, struct kf_slurm_settings);
    *read = (struct kf_slurm_settings){.max_allocations = 1, .idle_s = MINUTE, .poll_s = 10};
    int rc;
    if ((rc = kf_yaml_expect_map(node, keys, err)) < 0 ||
        (rc = read_time(arena, kf_yaml_get(node, "time"), &read->time_s, err)) < 0 ||
        (rc = kf_yaml_int(kf_yaml_get(node, "max_allocations"), 0, KF_MAX_AGENTS,
                          &read->max_allocations, err)) < 0 ||
        (rc = kf_yaml_int(kf_yaml_get(node, "idle_seconds"), 1, DAY, &read->idle_s, err)) < 0 ||
        (rc = kf_yaml_int(kf_yaml_get(node, "poll_seconds"), 1, HOUR, &read->poll_s, err)) < 0 ||
        (rc = read_path(kf_yaml_get(node, "executable"), &read->executable, err)) < 0 ||
        (rc = read_path(kf_yaml_get(node, "logs"), &read->logs, err)) < 0 ||
        (rc = read_user(kf_yaml_get(node, "user"), &read->user, err)) < 0 ||
        (rc = read_args(arena, kf_yaml_get(node, "args"), &read->options, err)) < 0)
        return rc;
    for (const char *const *key = keys + FIRST_OPTION; *key; key++) {
        const char *value = NULL;
        if ((rc = kf_yaml_text(kf_yaml_get(node, *key), &value, err)) < 0)
            return rc;
        if (value)
            *KF_PUSH(arena, &read->options) = kf_arena_printf(arena, "--%s=%s", *key, value);
    }
    *ret = read;
    return 0;
}
