#include "agent/stacks/overlays.h"

#include "common/clock.h"
#include "common/text.h"
#include "lib/host/variables.h"
#include "proto/caller_variables.h"
#include "proto/codec/pack.h"
#include "proto/kinds/job_variables.h"

enum { IDLE_MS = 600000, MOST_IDLE = 3, SHORTEST_SECRET = 6 };

static struct kf_hash key_of(int64_t serial, const struct kf_assignment *assignment)
{
    struct kf_buf text = {0};
    kf_buf_printf(&text, "%lld %s", (long long)serial, kf_text_or(assignment->inherits, ""));
    KF_EACH (entry, assignment->variables)
        kf_buf_add(&text, *entry, strlen(*entry) + 1);
    struct kf_hash key = kf_hash_of(text.data, text.size);
    kf_buf_done(&text);
    return key;
}

static int gather_variables(struct kf_live_stack *overlay, const struct kf_assignment *assignment,
                            struct kf_error *err)
{
    struct kf_arena *arena = &overlay->arena;
    if (assignment->inherits &&
        kf_caller_variables_load(arena, assignment->inherits, &overlay->variables, err) < 0)
        return -ENOENT;
    KF_EACH (entry, overlay->base->variables)
        kf_variables_set(arena, &overlay->variables, kf_arena_strdup(arena, *entry));
    KF_EACH (given, assignment->variables) {
        const char *entry = kf_arena_strdup(arena, *given);
        kf_variables_set(arena, &overlay->variables, entry);
        if (kf_text_starts(entry, "PATH="))
            overlay->compiler_path = entry;
    }
    return 0;
}

static struct kf_live_stack *find(const struct kf_ring *overlays, struct kf_hash key)
{
    KF_RING_EACH (overlay, overlays, struct kf_live_stack, ring)
        if (kf_hash_equal(overlay->content, key))
            return overlay;
    return NULL;
}

int kf_overlay_take(struct kf_ring *overlays, struct kf_live_stack *base, int64_t serial,
                    const struct kf_assignment *assignment, struct kf_live_stack **ret,
                    struct kf_error *err)
{
    struct kf_hash key = key_of(serial, assignment);
    struct kf_live_stack *overlay = find(overlays, key);
    if (!overlay) {
        /* What it borrows from the base is read only by its jobs, which keep the base alive. */
        overlay = kf_alloc(sizeof *overlay);
        *overlay = (struct kf_live_stack){.host = base->host,
                                          .base = base,
                                          .given = base->given,
                                          .content = key,
                                          .contents = base->contents,
                                          .compiler_path = base->compiler_path};
        overlay->python = kf_arena_strdup(&overlay->arena, base->python);
        overlay->launcher = (struct kf_launcher){overlay->python, &overlay->variables,
                                                 base->launcher.image, base->launcher.program};
        overlay->server =
            (struct kf_fork_server){.host = base->host, .launcher = &overlay->launcher};
        if (gather_variables(overlay, assignment, err) < 0) {
            kf_live_stack_free(overlay);
            return -ENOENT;
        }
    }
    kf_ring_remove(&overlay->ring);
    kf_ring_push_front(overlays, &overlay->ring);
    overlay->users++;
    *ret = overlay;
    return 0;
}

void kf_overlays_tick(struct kf_ring *overlays, bool all)
{
    size_t idle = 0;
    KF_RING_EACH (overlay, overlays, struct kf_live_stack, ring) {
        kf_fork_server_poll(&overlay->server);
        if (all || (!overlay->users && (!overlay->server.generation || ++idle > MOST_IDLE ||
                                        kf_now_ms() - overlay->used_ms > IDLE_MS)))
            kf_live_stack_free(overlay);
    }
}

bool kf_overlays_have_server(const struct kf_ring *overlays, int64_t generation)
{
    KF_RING_EACH (overlay, overlays, struct kf_live_stack, ring)
        if (overlay->server.generation == generation)
            return true;
    return false;
}

/* A short value is left, since it is no token and would match by chance. */
static struct kf_bytes redact(struct kf_arena *arena, const struct kf_strings *variables,
                              struct kf_bytes text)
{
    if (!text.size)
        return text;
    char *copy = kf_arena_copy(arena, text.data, text.size);
    const char *start = text.data, *end = start + text.size;
    KF_EACH (entry, *variables) {
        const char *value = *entry + strcspn(*entry, "=") + 1;
        size_t length = strlen(value);
        if (length < SHORTEST_SECRET)
            continue;
        for (const char *at = start; (at = memmem(at, (size_t)(end - at), value, length));
             at += length)
            memset(copy + (at - start), '*', length);
    }
    return (struct kf_bytes){copy, text.size};
}

void kf_overlay_amend_report(struct kf_arena *arena, const struct kf_assignment *assignment,
                             struct kf_report *report)
{
    const struct kf_strings *variables = &assignment->variables;
    const struct kf_kind *kind = kf_kind_find(assignment->kind);
    void *result;
    report->output = redact(arena, variables, report->output);
    if (report->error)
        report->error =
            redact(arena, variables, (struct kf_bytes){report->error, strlen(report->error)}).data;
    /* A command's own output goes whole to its owner, and the coordinator keeps it from others. */
    if (!report->result.size || !kf_request_is_cacheable(arena, kind->name, assignment->request) ||
        kf_result_unpack(arena, kind, report->result, &result, NULL))
        return;
    for (struct kf_bytes *printed = NULL; (printed = kf_next_printed(kind, result, printed));)
        *printed = redact(arena, variables, *printed);
    report->result = kf_pack(arena, kind->result, result);
    bool names_files = false;
    KF_EACH (entry, *variables)
        names_files |= kf_variable_names_files(*entry);
    if (names_files && !report->disturbed) {
        report->disturbed = true;
        *KF_PUSH(arena, &report->flags) = KF_FLAG_UNWATCHED_VARIABLE;
    }
}
