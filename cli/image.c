#include "cli/image.h"

#include "common/process.h"
#include "common/text.h"
#include "lib/host/image.h"
#include "lib/host/local.h"

#include <sys/wait.h>
#include <unistd.h>

int kf_read_image(struct kf_context *context, struct kf_stack *stack, struct kf_error *err)
{
    stack->image = kf_args_text(&context->args, "image");
    stack->runtime = kf_args_text(&context->args, "runtime");
    if (stack->runtime && !stack->image)
        return kf_fail(err, -EINVAL, "--runtime needs an --image");
    if (stack->image && context->client.config)
        return kf_fail(err, -EINVAL,
                       "a fleet's images are its stacks: use --on stack=NAME in place of --image");
    return 0;
}

int kf_take_local_image(struct kf_context *context, struct kf_stack *stack, struct kf_error *err)
{
    struct kf_arena *arena = context->arena;
    struct kf_image image;
    int rc = kf_local_image(arena, stack, err);
    if (rc != -ENOENT || context->runs_nothing || kf_image_of(arena, stack, &image, err) < 0)
        return rc < 0 ? -EINVAL : 0;
    kf_tell("pulling the image %s", stack->image);
    struct kf_strings words = kf_image_pull(arena, &image);
    struct kf_spawn spawn = {.argv = kf_strings_vector(arena, &words),
                             .fds = (int[]){-1, STDERR_FILENO, STDERR_FILENO},
                             .fd_count = 3};
    pid_t pid;
    if (kf_spawn(&spawn, &pid, err) < 0)
        return -EINVAL;
    waitpid(pid, NULL, 0);
    return kf_local_image(arena, stack, err) < 0 ? -EINVAL : 0;
}
