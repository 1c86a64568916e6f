#include "lib/host/image.h"

#include "common/file.h"
#include "common/text.h"
#include "lib/host/programs.h"

#include <sys/stat.h>
#include <unistd.h>

enum { ID_DIGITS = 64 };
static const char *const runtimes[] = {"podman", "docker", "apptainer"};

static void add(struct kf_arena *arena, struct kf_strings *words, const char *const *added)
{
    for (; *added; added++)
        *KF_PUSH(arena, words) = *added;
}
#define ADD(...) add(arena, &words, (const char *const[]){__VA_ARGS__, NULL})

static const char *locate(struct kf_arena *arena, const char *program)
{
    if (strchr(program, '/'))
        return access(program, X_OK) == 0 ? kf_path_absolute(arena, NULL, program) : NULL;
    const char *path =
        kf_arena_printf(arena, "%s:/usr/local/bin:/usr/bin", kf_text_or(getenv("PATH"), ""));
    return kf_program_find(arena, program, path, &(struct kf_strings){0});
}

int kf_image_of(struct kf_arena *arena, const struct kf_stack *stack, struct kf_image *ret,
                struct kf_error *err)
{
    const char *named = stack->runtime;
    if (!named && kf_text_ends(stack->image, ".sif"))
        named = "apptainer";
    else if (!named)
        named = !locate(arena, "podman") && locate(arena, "docker") ? "docker" : "podman";
    size_t runtime = 0;
    while (runtime < KF_COUNT(runtimes) && !kf_text_equal(basename(named), runtimes[runtime]))
        runtime++;
    if (runtime == KF_COUNT(runtimes))
        return kf_fail(err, -EINVAL, "the runtime '%s' is not podman, docker or apptainer", named);
    if (!*stack->image || *stack->image == '-')
        return kf_fail(err, -EINVAL, "'%s' cannot be an image's name", stack->image);
    struct kf_image image = {(enum kf_runtime)runtime, locate(arena, named), stack->image,
                             .mounts = stack->mounts};
    if (!image.program)
        return kf_fail(err, -ENOENT, "%s is not installed, and the image %s needs it", named,
                       stack->image);
    if (runtime == KF_APPTAINER) {
        struct stat info;
        image.name = kf_path_absolute(arena, NULL, stack->image);
        if (stat(image.name, &info) < 0 || !S_ISREG(info.st_mode))
            return kf_fail(err, -ENOENT, "there is no SIF file %s; `apptainer pull` makes one",
                           stack->image);
    }
    /* Docker would make an empty folder in its place. */
    KF_EACH (mount, image.mounts)
        if (access(kf_arena_copy(arena, *mount, strcspn(*mount, ":")), F_OK) < 0)
            return kf_fail_errno(err, "cannot mount %s", *mount);
    *ret = image;
    return 0;
}

struct kf_strings kf_image_inspect(struct kf_arena *arena, const struct kf_image *image)
{
    struct kf_strings words = {0};
    ADD(image->program, "image", "inspect", "--format", "{{.Id}}", image->name);
    return words;
}

struct kf_strings kf_image_pull(struct kf_arena *arena, const struct kf_image *image)
{
    struct kf_strings words = {0};
    ADD(image->program, "pull", image->name);
    return words;
}

const char *kf_image_id(struct kf_arena *arena, const char *output)
{
    output += kf_text_starts(output, "sha256:") ? strlen("sha256:") : 0;
    return strspn(output, "0123456789abcdef") == ID_DIGITS
               ? kf_arena_printf(arena, "sha256:%.*s", ID_DIGITS, output)
               : NULL;
}

/* Apptainer binds every device, so there only the job's mask picks one. */
static struct kf_strings gpu_flags(struct kf_arena *arena, enum kf_runtime runtime,
                                   const struct kf_gpu *gpu)
{
    struct kf_strings words = {0};
    if (runtime == KF_APPTAINER) {
        if (gpu)
            ADD(gpu->device_file ? "--rocm" : "--nv");
    } else if (gpu && gpu->device_file) {
        struct stat info;
        ADD("--device", "/dev/kfd", "--device", gpu->device_file, "--security-opt",
            "seccomp=unconfined");
        if (runtime == KF_PODMAN && geteuid())
            ADD("--group-add", "keep-groups");
        else if (stat(gpu->device_file, &info) == 0)
            ADD("--group-add", kf_arena_printf(arena, "%u", info.st_gid));
    } else if (gpu && runtime == KF_DOCKER) {
        ADD("--gpus", kf_arena_printf(arena, "device=%s", gpu->id));
    } else {
        /* NVIDIA's images ask for all GPUs with this variable, which some hosts' hooks obey. */
        ADD("--env", "NVIDIA_VISIBLE_DEVICES=void");
        if (gpu)
            ADD("--device", kf_arena_printf(arena, "nvidia.com/gpu=%s", gpu->id));
    }
    return words;
}

struct kf_strings kf_image_run(struct kf_arena *arena, const struct kf_image *image,
                               const struct kf_container_wish *wish)
{
    bool apptainer = image->runtime == KF_APPTAINER;
    struct kf_strings words = {0}, gpu = gpu_flags(arena, image->runtime, wish->gpu);
    if (apptainer) {
        /* Packages in the home folder would take the place of the image's. */
        ADD(image->program, "--quiet", "exec", "--cleanenv", "--pid", "--no-home", "--no-mount",
            "cwd", "--pwd", "/");
    } else {
        /* Under podman without root, the container's root is the agent's user. */
        const char *user = image->runtime == KF_PODMAN
                               ? "0:0"
                               : kf_arena_printf(arena, "%u:%u", geteuid(), getegid());
        ADD(image->program, "run", "--rm", "--pull", "never", "--name", wish->name, "--label",
            "kfleet", "--user", user, "--network", "host", "--ipc", "host", "--security-opt",
            "label=disable", "--entrypoint", wish->command.items[0]);
        if (wish->reads_counters)
            ADD("--cap-add", "SYS_ADMIN");
    }
    KF_EACH (word, gpu)
        ADD(*word);
    KF_EACH (mount, image->mounts)
        ADD(apptainer ? "--bind" : "--volume", *mount);
    ADD(apptainer ? "--bind" : "--volume", kf_arena_printf(arena, "%1$s:%1$s", image->folder),
        apptainer ? image->name : image->id);
    for (size_t i = !apptainer; i < wish->command.count; i++)
        ADD(wish->command.items[i]);
    return words;
}

struct kf_strings kf_image_remove(struct kf_arena *arena, const struct kf_image *image,
                                  const char *name)
{
    struct kf_strings words = {0};
    if (image->runtime == KF_PODMAN)
        ADD(image->program, "rm", "--force", "--time", "0", name);
    else if (image->runtime == KF_DOCKER)
        ADD(image->program, "rm", "--force", name);
    return words;
}

static bool is_within(const char *path, const char *folder)
{
    return kf_text_starts(path, folder) && strchr("/", path[strlen(folder)]);
}

const char *kf_image_host_path(struct kf_arena *arena, const struct kf_image *image,
                               const char *path)
{
    /* Apptainer also shares the host's /tmp. */
    if (!image || is_within(path, image->folder))
        return path;
    const char *found = image->runtime == KF_APPTAINER && is_within(path, "/tmp") ? path : NULL;
    size_t longest = 0;
    KF_EACH (mount, image->mounts) {
        struct kf_strings parts = kf_strings_split(arena, *mount, ':');
        if (parts.count > 1 && is_within(path, parts.items[1]) &&
            strlen(parts.items[1]) > longest) {
            longest = strlen(parts.items[1]);
            found = kf_arena_printf(arena, "%s%s", parts.items[0], path + longest);
        }
    }
    return found;
}
