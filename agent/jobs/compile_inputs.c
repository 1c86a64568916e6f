/* Decides whether a compilation read only what its request and its environment account for. */
#include "agent/jobs/compile.h"
#include "common/file.h"
#include "common/text.h"
#include "lib/analysis/depfile.h"

#include <limits.h>

/* The headers that ship with a toolkit change only with its version. Its folder may also hold
 * others, such as cuDNN's or a copy of CUTLASS. */
static const char toolkit_headers[] =
    "cuda cccl/ crt/ cub/ thrust/ nv/ nvtx3/ nvfunctional mma.h sm_ device_ vector_ math_ hip/ "
    "cooperative_groups cublas curand cufft cusolver cusparse.h cusparse_v2.h cuComplex.h "
    "library_types.h";
/* Likewise the insides of the C and C++ libraries, and the compiler's own headers. */
static const char *const library_folders[] = {"/include/c++/", "-gnu/c++/", "-gnu/bits/",
                                              "-gnu/sys/",     "-gnu/asm/", "/lib/gcc/",
                                              "/lib/clang/",   NULL};
/* And the rest of the C library and of Linux, which share /usr/include with other packages. */
static const char system_headers[] =
    "bits/ sys/ linux/ asm/ asm-generic/ complex.h dirent.h execinfo.h fcntl.h getopt.h malloc.h "
    "memory.h semaphore.h setjmp.h signal.h syscall.h uchar.h";

const char *kf_compile_resolve(struct kf_arena *arena, const char *path)
{
    char real[PATH_MAX];
    return realpath(path, real) ? kf_arena_strdup(arena, real) : "";
}

/* NULL if it is not inside. */
static const char *part_inside(const char *folder, const char *path)
{
    return *folder && kf_text_starts(path, folder) && path[strlen(folder)] == '/'
               ? path + strlen(folder) + 1
               : NULL;
}

/* Such as /usr/local/cuda/include, or "". */
static const char *toolkit_folder(struct kf_arena *arena, const struct kf_strings *watched)
{
    static const char *const marks[] = {"cuda_runtime.h", "hip/hip_runtime.h"};
    KF_EACH (path, *watched)
        for (size_t i = 0; i < KF_COUNT(marks); i++)
            if (kf_text_ends(*path, marks[i]))
                return kf_compile_resolve(
                    arena, kf_arena_copy(arena, *path, strlen(*path) - strlen(marks[i])));
    return "";
}

static bool starts_with_any(struct kf_arena *arena, const char *name, const char *list)
{
    struct kf_strings starts = kf_strings_split(arena, list, ' ');
    KF_EACH (start, starts)
        if (kf_text_starts(name, *start))
            return true;
    return false;
}

static bool is_standard(struct kf_arena *arena, const char *path, const char *toolkit)
{
    for (const char *const *folder = library_folders; *folder; folder++)
        if (strstr(path, *folder))
            return true;
    const char *name = part_inside(toolkit, path), *system = strstr(path, "/usr/include/");
    return (name && starts_with_any(arena, name, toolkit_headers)) ||
           (system && starts_with_any(arena, system + strlen("/usr/include/"), system_headers));
}

static const char *check_headers(struct kf_job *job)
{
    struct kf_arena *arena = &job->arena;
    const struct kf_compilation *state = job->state;
    const struct kf_strings *watched = job->offer_watch(job);
    const char *toolkit = toolkit_folder(arena, watched);
    struct kf_bytes rule = {"", 0};
    kf_file_read(arena, kf_arena_printf(arena, "%s/" KF_COMPILED_INPUTS, state->kept), 16 * KF_MIB,
                 &rule, NULL);
    struct kf_strings inputs = kf_depfile_parse(arena, rule.data);
    if (!inputs.count)
        return "the compiler did not list the headers that it read";
    KF_EACH (input, inputs) {
        const char *here = kf_image_host_path(arena, job->stack->launcher.image,
                                              kf_path_absolute(arena, state->folder, *input));
        const char *real = here ? kf_compile_resolve(arena, here) : NULL;
        if (here && !kf_strings_contain(watched, here) && !kf_strings_contain(watched, *input) &&
            !is_standard(arena, real, toolkit) && !part_inside(state->root, real))
            return kf_arena_printf(
                arena, "it read %.300s on the agent; name that file or its folder to send it",
                *input);
    }
    return NULL;
}

/* Whether the compiler may read something for it that its list of headers leaves out. */
static bool reaches_outside(const char *flag)
{
    static const char *const starts[] = {
        "-ccbin", "--compiler-bindir", "-optf", "--options-file", "@", "/", "-I/", "-B", NULL};
    for (const char *const *start = starts; *start; start++)
        if (kf_text_starts(flag, *start))
            return true;
    return !kf_text_starts(flag, "-D") && (strstr(flag, "=/") || strstr(flag, ",/"));
}

const char *kf_compile_why_uncacheable(struct kf_job *job)
{
    const struct kf_compile_request *request = job->request;
    if (strstr(job->env->tool_version, KF_HIDDEN_COMPILER))
        return "the compiler's wrapper enters a container or loads a module, which can change "
               "unseen; run the agent inside it";
    const char *why = check_headers(job);
    KF_EACH (flag, request->flags)
        if (!why && reaches_outside(*flag))
            why = kf_arena_printf(&job->arena, "%.300s may name a file that was not sent", *flag);
    KF_EACH (entry, job->env->variables)
        if (!why && (strstr(*entry, "-optf") || strstr(*entry, "--options-file")))
            why = kf_arena_printf(&job->arena, "%.300s names a file of options", *entry);
    return why;
}
