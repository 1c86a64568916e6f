#include "cli/deploy/service.h"

#include "common/text.h"

extern const char kf_agent_unit[], kf_keeper_script[];

const char *const kf_service_mode_names[] = {"system", "user", "process", NULL};

/* The paths are host.sh's. /usr/bin/kfleet is left to the package. */
static const char *system_line(struct kf_arena *arena, const char *line)
{
    static const char start[] = "ExecStart=/usr/bin/";
    return kf_text_starts(line, start)
               ? kf_arena_printf(arena, "ExecStart=/opt/kfleet/bin/%s", line + sizeof start - 1)
               : line;
}

static const char *user_line(struct kf_arena *arena, const char *line, const char *name,
                             const char *hostname)
{
    if (kf_text_starts(line, "ExecStart=")) {
        const char *base = kf_arena_printf(arena, "%%h/.local/share/kfleet/hosts/%s", name);
        return kf_arena_printf(arena,
                               "ExecStart=%s/kfleet agent --config %s/agent.yaml --state %s/state",
                               base, base, base);
    }
    /* A user's manager sees no system unit, but does see those of all hosts that share the home. */
    if (kf_text_starts(line, "After="))
        return kf_arena_printf(arena, "ConditionHost=%s", hostname);
    return kf_text_starts(line, "WantedBy=") ? "WantedBy=default.target" : line;
}

const char *kf_service_file(struct kf_arena *arena, enum kf_service_mode mode, const char *name,
                            const char *hostname)
{
    if (mode == KF_SERVICE_PROCESS)
        return kf_keeper_script;
    struct kf_strings lines = kf_strings_split(arena, kf_agent_unit, '\n'), kept = {0};
    bool system_only = false;
    *KF_PUSH(arena, &kept) = "# `kfleet deploy` replaces this file. Put changes in a drop-in.";
    KF_EACH (line, lines) {
        system_only =
            kf_text_starts(*line, "# Only a system unit") || (system_only && **line != '[');
        if (mode == KF_SERVICE_SYSTEM)
            *KF_PUSH(arena, &kept) = system_line(arena, *line);
        else if (!system_only)
            *KF_PUSH(arena, &kept) = user_line(arena, *line, name, hostname);
    }
    return kf_strings_join(arena, &kept, "\n");
}
