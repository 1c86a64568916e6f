#include "agent/process/stack.h"

#include "agent/process/container.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/text.h"
#include "lib/host/python.h"
#include "lib/host/variables.h"

#include <unistd.h>

static void put_python_on_path(struct kf_live_stack *stack)
{
    struct kf_arena *arena = &stack->arena;
    const char *path = kf_variables_get(&stack->variables, "PATH");
    path = path && *path ? path : "/usr/local/bin:/usr/bin:/bin";
    stack->compiler_path = kf_arena_printf(arena, "PATH=%s", path);
    if (stack->python && stack->python[0] == '/') {
        const char *lead = kf_arena_printf(arena, "%s:", kf_path_folder(arena, stack->python));
        path = kf_text_starts(path, lead) ? path : kf_arena_printf(arena, "%s%s", lead, path);
    }
    const char *entry = kf_arena_printf(arena, "PATH=%s", path);
    kf_variables_set(arena, &stack->variables, entry);
    if (!stack->given.callers)
        stack->compiler_path = entry;
}

/* `found` is what the host or the image has. */
static void take_software(struct kf_live_stack *stack, struct kf_stack found)
{
    struct kf_arena *arena = &stack->arena;
    KF_EACH (entry, stack->given.variables)
        if (strchr(*entry, '='))
            kf_variables_set(arena, &found.variables, *entry);
    stack->variables = (struct kf_strings){0};
    KF_EACH (entry, found.variables)
        if (kf_variable_classify(*entry) != KF_VARIABLE_MASK)
            *KF_PUSH(arena, &stack->variables) = *entry;
    stack->python = found.python;
    put_python_on_path(stack);
    stack->launcher = (struct kf_launcher){stack->python, .variables = &stack->variables};
}

int kf_live_stack_enter(struct kf_live_stack *stack, const struct kf_image *image,
                        const struct kf_image_contents *contents, struct kf_error *err)
{
    struct kf_arena *arena = &stack->arena;
    struct kf_image *kept = kf_arena_copy(arena, image, sizeof *image);
    kept->program = kf_arena_strdup(arena, image->program);
    kept->name = kf_arena_strdup(arena, image->name);
    kept->id = kf_arena_strdup(arena, image->id);
    stack->contents = contents = kf_table_clone(arena, &kf_image_contents_table, contents);
    struct kf_stack found = {.python = contents->python};
    KF_EACH (entry, contents->variables)
        *KF_PUSH(arena, &found.variables) = *entry;
    take_software(stack, found);
    stack->launcher.image = kept;
    return kf_container_program(arena, image->folder,
                                kf_variables_get(&stack->variables, "LD_LIBRARY_PATH"),
                                &stack->launcher.program, err);
}

struct kf_live_stack *kf_live_stack_new(struct kf_agent_host *host, const struct kf_stack *given)
{
    struct kf_live_stack *stack = kf_alloc(sizeof *stack);
    struct kf_arena *arena = &stack->arena;
    stack->host = host;
    stack->given = *(struct kf_stack *)kf_table_clone(arena, &kf_stack_table, given);
    stack->content = kf_pack_key("stack", &kf_stack_table, given);
    stack->used_ms = kf_now_ms();
    stack->server = (struct kf_fork_server){.host = host, .launcher = &stack->launcher};
    if (given->image) {
        take_software(stack, (struct kf_stack){0});
        return stack;
    }

    struct kf_stack whole = {.python = stack->given.python};
    struct kf_error err;
    if (!given->callers)
        whole.variables = kf_variables_allowed(arena, environ);
    if (whole.python && strchr(whole.python, '/'))
        whole.python = kf_path_absolute(arena, NULL, whole.python);
    else if (!given->callers &&
             kf_python_choose(arena, host->folder, kf_text_or(whole.python, host->options->python),
                              &whole, &err) < 0)
        kf_log(KF_LOG_WARNING, "stack %s: %s", given->name, err.text);
    take_software(stack, whole);
    return stack;
}

void kf_live_stack_free(struct kf_live_stack *stack)
{
    kf_ring_remove(&stack->ring);
    kf_fork_server_stop(&stack->server);
    kf_arena_done(&stack->arena);
    free(stack->resolver.problem);
    free(stack);
}
