/* Finds what a compilation depends on besides its request: the programs that the compiler runs, its
 * standard headers and its variables. A toolkit's parts can each be replaced alone, so besides the
 * versions the environment has a digest of them all. */
#include "agent/jobs/compile.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/stream.h"
#include "common/text.h"
#include "lib/analysis/depfile.h"
#include "lib/host/disk_cache.h"
#include "lib/host/programs.h"
#include "lib/host/variables.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* The last has the C++ library's version. */
static const char usual_headers[] =
    "assert.h ctype.h dlfcn.h errno.h fenv.h float.h inttypes.h libintl.h limits.h locale.h math.h "
    "pthread.h stddef.h stdint.h stdio.h stdlib.h string.h time.h unistd.h wchar.h wctype.h "
    "sys/single_threaded.h sys/syscall.h sys/time.h cstdint";

struct probe {
    struct kf_compilers compilers;
    struct kf_strings unasked;      /* programs whose versions are wanted */
    struct kf_strings versions;     /* each with its program's name */
    struct kf_strings parts;        /* what the digest is of */
    struct kf_strings digested;     /* the files among them, without links */
    struct kf_script_inputs behind; /* what else decides which compiler a wrapper runs */
    int64_t began_ms;
};

static struct kf_strings compiler_variables(struct kf_job *job)
{
    struct kf_strings variables = {0};
    KF_EACH (entry, job->stack->variables)
        *KF_PUSH(&job->arena, &variables) = *entry;
    kf_variables_set(&job->arena, &variables, job->stack->compiler_path);
    return variables;
}

struct kf_compilers kf_compile_find(struct kf_job *job, struct kf_strings *watch)
{
    const struct kf_image_contents *contents = job->stack->contents;
    if (contents)
        return job->runner->kind == &kf_kind_compile ? contents->cuda : contents->amd;
    struct kf_strings variables = compiler_variables(job);
    return (job->runner->kind == &kf_kind_compile ? kf_cuda_compilers : kf_amd_compilers)(
        &job->arena, &job->stack->given.tools, &variables, watch);
}

static void watch(struct kf_job *job, const char *path)
{
    if (!kf_strings_contain(&job->watch, path))
        *KF_PUSH(&job->arena, &job->watch) = path;
}

/* Of a large program only the size and both ends, which hold its build id and its section table. */
static void add_part(struct kf_job *job, const char *path)
{
    enum { END = 512 * KF_KIB };
    struct probe *probe = job->state;
    if (!path)
        return;
    watch(job, path);
    if (!(path = kf_image_host_path(&job->arena, job->stack->launcher.image, path)))
        return;
    *KF_PUSH(&job->arena, &probe->digested) = kf_compile_resolve(&job->arena, path);
    struct kf_arena arena = {0};
    struct stat info = {0};
    struct kf_bytes head = {"", 0}, tail = {"", 0};
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0 && fstat(fd, &info) == 0 && S_ISREG(info.st_mode)) {
        size_t size = (size_t)info.st_size, first = KF_MIN(size, (size_t)END);
        size_t last = KF_MIN(size - first, (size_t)END);
        kf_read_at(&arena, fd, 0, first, &head);
        kf_read_at(&arena, fd, (int64_t)(size - last), last, &tail);
    }
    *KF_PUSH(&job->arena, &probe->parts) =
        kf_arena_printf(&job->arena, "%lld %s %s", (long long)info.st_size,
                        kf_hash_hex(kf_hash_of(head.data, head.size)).text,
                        kf_hash_hex(kf_hash_of(tail.data, tail.size)).text);
    kf_close(&fd);
    kf_arena_done(&arena);
}

static void add_program(struct kf_job *job, const char *path)
{
    add_part(job, path);
    if (path)
        *KF_PUSH(&job->arena, &((struct probe *)job->state)->unasked) = path;
}

static bool steers_a_compiler(const char *entry)
{
    return kf_text_starts(entry, "NVCC_") || kf_text_starts(entry, "HIP") ||
           kf_variable_classify(entry) == KF_VARIABLE_UNKNOWN;
}

/* A compiler says which folder it runs from. If that is not here, it ran in a container. */
static void note_home(struct kf_job *job, const char *folder)
{
    ((struct probe *)job->state)->behind.hidden |=
        !job->stack->contents && *folder == '/' && access(folder, F_OK) < 0;
}

/* A file counts once, so a wrapper that only names its compiler adds nothing to the digest. */
static void add_what_wrappers_run(struct kf_job *job)
{
    struct kf_arena *arena = &job->arena;
    struct probe *probe = job->state;
    struct kf_strings variables = compiler_variables(job), searched = {0};
    KF_EACH (program, probe->unasked)
        kf_script_read(arena, &variables, *program, probe->began_ms, &probe->behind, &searched);
    KF_EACH (path, searched)
        watch(job, *path);
    KF_EACH (path, probe->behind.files) {
        const char *real = kf_compile_resolve(arena, *path);
        watch(job, *path);
        if (*real && !kf_strings_contain(&probe->digested, real))
            add_part(job, *path);
    }
}

static void conclude(struct kf_job *job)
{
    if (!job->stack->contents)
        add_what_wrappers_run(job);
    struct kf_arena *arena = &job->arena;
    struct probe *probe = job->state;
    const struct kf_compilers *compilers = &probe->compilers;
    struct kf_env env = kf_device_env(arena, NULL);
    if (compilers->nvcc)
        env.runtime_version = strchr(probe->versions.items[0], ' ') + 1;
    if (compilers->nvcc && !(compilers->cuobjdump && compilers->nvdisasm))
        *KF_PUSH(arena, &probe->versions) = KF_NO_SASS;
    if (probe->behind.hidden)
        *KF_PUSH(arena, &probe->versions) = KF_HIDDEN_COMPILER;
    env.tool_version =
        kf_arena_printf(arena, "%s, files %.12s", kf_strings_join(arena, &probe->versions, ", "),
                        kf_hash_hex(kf_hash_strings(&probe->parts)).text);
    struct kf_strings recorded =
        kf_variables_recorded(arena, &job->stack->variables, &job->stack->given.variables);
    KF_EACH (entry, recorded)
        if (steers_a_compiler(*entry))
            *KF_PUSH(arena, &env.variables) = *entry;
    kf_job_found(job, &env);
}

/* Ends the probe, if so. */
static bool has_failed(struct kf_job *job, const struct kf_outcome *outcome, const char *what,
                       const char *fix)
{
    const struct kf_process_end *ending = &outcome->ending;
    if (!outcome->failure && !ending->start_error && !ending->status)
        return false;
    kf_job_fail(job, KF_STATUS_ERROR, "%s: %s%s; %s", what,
                outcome->failure      ? outcome->failure
                : ending->start_error ? strerror(ending->start_error)
                                      : kf_process_end_describe(&job->arena, ending),
                kf_transcript_last_line(outcome->out, &job->arena), fix);
    return true;
}

/* The first word with three numbers between dots, such as V13.2.51 or 12.2.0-14. */
static const char *version_in(struct kf_arena *arena, const char *text)
{
    for (size_t length; *(text += strcspn(text, "0123456789")); text += length) {
        length = strspn(text, "0123456789.");
        const char *dot = memchr(text, '.', length);
        if (dot && dot != memrchr(text, '.', length))
            return kf_arena_copy(arena, text, length);
    }
    return "unknown";
}

static kf_job_next on_version;

static void ask_version(struct kf_job *job)
{
    const struct probe *probe = job->state;
    if (probe->versions.count == probe->unasked.count) {
        conclude(job);
        return;
    }
    struct kf_job_command command = {.whole_output = true};
    KF_ADD_WORDS(&job->arena, &command.words, probe->unasked.items[probe->versions.count],
                 "--version");
    KF_ADD_WORDS(&job->arena, &command.variables, "LC_ALL=C", job->stack->compiler_path);
    kf_job_run(job, &command, on_version);
}

static void on_version(struct kf_job *job, const struct kf_outcome *outcome)
{
    struct kf_arena *arena = &job->arena;
    struct probe *probe = job->state;
    const char *program = probe->unasked.items[probe->versions.count];
    const char *said = kf_buf_text(&outcome->out->head);
    if (has_failed(job, outcome, program, "repair it, or name another in the stack"))
        return;
    const char *name = program == probe->compilers.nvcc ? "nvcc" : basename(program);
    *KF_PUSH(arena, &probe->versions) =
        kf_arena_printf(arena, "%s %s", name, version_in(arena, said));
    /* A wrapper's file does not change with the compiler behind it. */
    *KF_PUSH(arena, &probe->parts) = kf_arena_copy(arena, said, strcspn(said, "\n"));
    const char *installed = strstr(said, "InstalledDir: ");
    if (installed) {
        installed += strlen("InstalledDir: ");
        installed = kf_arena_copy(arena, installed, strcspn(installed, "\n"));
        note_home(job, installed);
        add_part(job, kf_arena_printf(arena, "%s/clang", installed));
        *KF_PUSH(arena, &probe->behind.files) = kf_arena_printf(arena, "%s/clang++", installed);
    }
    ask_version(job);
}

static void add_headers(struct kf_job *job)
{
    struct kf_arena *arena = &job->arena;
    const char *scratch = kf_job_scratch(job, NULL);
    struct kf_bytes rule;
    if (!scratch || kf_file_read(arena, kf_arena_printf(arena, "%s/" KF_COMPILED_INPUTS, scratch),
                                 KF_MIB, &rule, NULL) < 0)
        return;
    struct kf_strings headers = kf_depfile_parse(arena, rule.data);
    KF_EACH (header, headers)
        if (**header == '/' && !kf_text_starts(*header, scratch))
            add_part(job, *header);
}

/* Has the compiler list the headers that the usual ones and the vendor's own bring in. */
static void list_headers(struct kf_job *job, struct kf_strings words, const char *vendors,
                         kf_job_next *next)
{
    struct kf_arena *arena = &job->arena;
    struct kf_strings headers = kf_strings_split(arena, usual_headers, ' ');
    struct kf_buf source = {0};
    *KF_PUSH(arena, &headers) = vendors;
    KF_EACH (header, headers)
        kf_buf_printf(&source, "#if __has_include(<%s>)\n#include <%s>\n#endif\n", *header,
                      *header);
    struct kf_bytes text = kf_buf_finish(&source, arena);
    struct kf_error err;
    const char *scratch = kf_job_scratch(job, &err);
    if (!scratch ||
        kf_file_write(kf_arena_printf(arena, "%s/probe.cu", scratch), text, 0600, &err) < 0) {
        kf_job_fail(job, KF_STATUS_ERROR, "%s", err.text);
        return;
    }
    ((struct probe *)job->state)->began_ms = kf_wall_ms();
    *KF_PUSH(arena, &words) = "-O3"; /* the C library has headers for it */
    *KF_PUSH(arena, &words) = "probe.cu";
    struct kf_job_command command = {.words = words, .whole_output = true};
    *KF_PUSH(arena, &command.variables) = job->stack->compiler_path;
    kf_job_run(job, &command, next);
}

/* From the "#$ NAME=VALUE" lines of nvcc -v. */
static const char *setting(struct kf_arena *arena, const char *said, const char *name)
{
    const char *label = kf_arena_printf(arena, "#$ %s=", name), *value = strstr(said, label);
    value = value ? value + strlen(label) : "";
    return kf_arena_copy(arena, value, strcspn(value, "\n"));
}

/* The program of the first command that nvcc -v shows, written as gcc or "/usr/bin"/g++. */
static const char *host_compiler(struct kf_arena *arena, const char *said)
{
    struct kf_strings lines = kf_strings_split(arena, said, '\n');
    KF_EACH (line, lines) {
        if (!kf_text_starts(*line, "#$ ") || (*line)[3 + strcspn(*line + 3, " =\"")] == '=')
            continue;
        struct kf_buf name = {0};
        bool quoted = false;
        for (const char *at = *line + 3; *at && (quoted || *at != ' '); at++) {
            quoted ^= *at == '"';
            if (*at != '"')
                kf_buf_putc(&name, *at);
        }
        return kf_buf_finish(&name, arena).data;
    }
    return NULL;
}

static void on_cuda_headers(struct kf_job *job, const struct kf_outcome *outcome)
{
    struct kf_arena *arena = &job->arena;
    const struct kf_compilers *compilers = &((struct probe *)job->state)->compilers;
    const char *said = kf_buf_text(&outcome->out->head), *here = setting(arena, said, "_HERE_");
    if (has_failed(job, outcome, kf_arena_printf(arena, "%s does not work", compilers->nvcc),
                   "it needs its toolkit's headers and a C++ compiler: install g++, or name one "
                   "in NVCC_CCBIN"))
        return;
    const char *path = setting(arena, said, "PATH"), *host = host_compiler(arena, said);
    note_home(job, here);
    add_program(job, compilers->nvcc);
    add_program(job, !host || *host == '/' || job->stack->contents
                         ? host
                         : kf_program_find(arena, host, path, &job->watch));
    add_part(job, kf_arena_printf(arena, "%s/nvcc", here));
    add_part(job, kf_arena_printf(arena, "%s/nvcc.profile", here));
    add_part(job, kf_program_find(
                      arena, "cicc",
                      kf_arena_printf(arena, "%s:%s", setting(arena, said, "CICC_PATH"), path),
                      &job->watch));
    add_part(job, kf_program_find(arena, "ptxas", path, &job->watch));
    add_part(job, kf_arena_printf(arena, "%s/libdevice.10.bc",
                                  setting(arena, said, "NVVMIR_LIBRARY_DIR")));
    add_part(job, compilers->cuobjdump);
    add_part(job, compilers->nvdisasm);
    add_headers(job);
    ask_version(job);
}

static void probe_cuda(struct kf_job *job, const struct probe *probe)
{
    if (!probe->compilers.nvcc) {
        kf_job_fail(job, KF_STATUS_ERROR,
                    "no nvcc was found; install the CUDA toolkit (it needs no GPU) and put it on "
                    "PATH, or set CUDA_HOME or the stack's nvcc");
        return;
    }
    /* Whether an unsupported host compiler will do is for each job's flags to say. */
    struct kf_strings words = kf_strings_split(
        &job->arena, "nvcc -v -E -Xcompiler -M -allow-unsupported-compiler -o " KF_COMPILED_INPUTS,
        ' ');
    words.items[0] = probe->compilers.nvcc;
    list_headers(job, words, "cuda/std/version", on_cuda_headers);
}

/* If it failed, OpenCL may still work, and a job that includes a header is not cached. */
static void on_amd_headers(struct kf_job *job, const struct kf_outcome *outcome)
{
    (void)outcome;
    struct probe *probe = job->state;
    const struct kf_compilers *compilers = &probe->compilers;
    const char *chosen = kf_variables_get(&job->stack->variables, "HIP_CLANG_PATH");
    if (compilers->hipcc && chosen)
        *KF_PUSH(&job->arena, &probe->behind.files) =
            kf_arena_printf(&job->arena, "%s/clang++", chosen);
    add_program(job, compilers->hipcc);
    add_program(job, compilers->clang);
    static const char *const libraries[] = {"ocml", "ockl", "opencl", "hip"};
    for (size_t i = 0; compilers->rocm && i < KF_COUNT(libraries); i++)
        add_part(job, kf_arena_printf(&job->arena, "%s/amdgcn/bitcode/%s.bc", compilers->rocm,
                                      libraries[i]));
    add_headers(job);
    ask_version(job);
}

static void probe_amd(struct kf_job *job, const struct probe *probe)
{
    struct kf_strings words = kf_amd_command(&job->arena, &probe->compilers, false, "gfx90a");
    if (!words.count) {
        kf_job_fail(job, KF_STATUS_ERROR,
                    "neither hipcc nor clang was found; " KF_NO_AMD_COMPILER_FIX);
        return;
    }
    KF_ADD_WORDS(&job->arena, &words, "-M", "-MF", KF_COMPILED_INPUTS);
    list_headers(job, words, "hip/hip_runtime.h", on_amd_headers);
}

void kf_compile_probe(struct kf_job *job)
{
    struct probe *probe = job->state = KF_NEW(&job->arena, struct probe);
    probe->compilers = kf_compile_find(job, &job->watch);
    (job->runner->kind == &kf_kind_compile ? probe_cuda : probe_amd)(job, probe);
}
