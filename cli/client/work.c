#include "cli/client/work.h"

#include "agent/local.h"
#include "cli/client/home.h"
#include "common/text.h"
#include "proto/selector.h"

/* The coordinator takes a chunk in one slice of its time. */
enum { CHUNK_ITEMS = 500 };
#define CHUNK_BYTES (512 * KF_KIB)

const struct kf_option kf_stack_options[] = {
    {"python", "PATH", .help = "the Python to use on this machine (or KFLEET_PYTHON)"},
    {0},
};

int kf_work_find_stack(struct kf_context *context, struct kf_work *work, struct kf_error *err)
{
    const char *python = kf_args_text(&context->args, "python");
    if (context->client.config)
        return python ? kf_fail(err, -EINVAL,
                                "a fleet's Pythons are its stacks: use --on stack=NAME or "
                                "--on pytorch=VERSION in place of --python")
                      : 0;
    struct kf_stack *stack = KF_NEW(context->arena, struct kf_stack);
    work->stack = stack;
    return kf_local_stack(context->arena, context->client.home, python, NULL, stack, err) < 0
               ? -EINVAL
               : 0;
}

int kf_work_lend_stack(struct kf_context *context, const struct kf_work *work, struct kf_error *err)
{
    if (!work->stack)
        return 0;
    struct kf_stack_use use = {"target=" KF_LOCAL_TARGET, *work->stack, {0}};
    for (const struct kf_kind *const *kind = kf_kinds; *kind; kind++)
        if (!work->plan || kf_plan_has_kind(work->plan, *kind))
            *KF_PUSH(context->arena, &use.kinds) = (*kind)->name;
    return kf_client_call(&context->client, context->arena, KF_MSG_USE_STACK, &kf_stack_use_table,
                          &use, NULL, NULL, err);
}

size_t kf_work_count(const struct kf_work *work)
{
    return work->plan ? kf_plan_count(work->plan) : work->listed.count;
}

static const char *amend(struct kf_arena *arena, struct kf_work *work, const char *on)
{
    struct kf_selector selector;
    if (work->last_amended && on == work->last_on)
        return work->last_amended;
    if (kf_selector_parse(arena, on, &selector, NULL) < 0 ||
        kf_selector_has(&selector, KF_TERM_STACK) || kf_selector_names_version(&selector))
        return on;
    work->last_on = on;
    return work->last_amended = kf_arena_printf(arena, "%s%sstack=%s", selector.text,
                                                *selector.text ? "," : "", work->stack->name);
}

struct kf_items kf_work_chunk(struct kf_context *context, struct kf_work *work,
                              struct kf_arena *arena, size_t offset)
{
    size_t end = KF_MIN(kf_work_count(work), offset + CHUNK_ITEMS), bytes = 0;
    struct kf_items items = {0};
    for (size_t index = offset; index < end && bytes < CHUNK_BYTES; index++) {
        struct kf_item *item = KF_PUSH(arena, &items);
        *item = work->plan ? kf_plan_item(arena, work->plan, index) : work->listed.items[index];
        if (work->stack)
            item->on = amend(context->arena, work, item->on);
        bytes += item->request.size + strlen(kf_text_or(item->error, ""));
        KF_EACH (axis, item->label.axes)
            bytes += strlen(axis->name) + strlen(axis->value);
    }
    return items;
}
