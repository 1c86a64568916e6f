/* Runs the compiler on one source, as often as was asked, and times each run. What it wrote then
 * becomes a result and its artifacts. */
#include "agent/jobs/compile.h"

#include "common/file.h"
#include "common/text.h"
#include "common/variables.h"
#include "lib/analysis/demangle.h"
#include "lib/analysis/isa/amdgcn.h"
#include "lib/analysis/ptxas.h"
#include "proto/codec/pack.h"

#include <dirent.h>
#include <sys/wait.h>

/* With so many failures and no success, the source is at fault. */
enum { HOPELESS_RUNS = 2 };
#define MAX_LISTING (256 * KF_MIB)
#define MAX_DIAGNOSTICS (256 * KF_KIB)
#define MAX_QUOTED (60 * KF_KIB)

static struct kf_bytes without(struct kf_arena *arena, struct kf_bytes text, const char *folder,
                               const char *instead)
{
    const char *prefix = kf_arena_printf(arena, "%s/", folder);
    const char *at = text.data, *end = at + text.size;
    struct kf_buf kept = {0};
    for (const char *found; (found = memmem(at, (size_t)(end - at), prefix, strlen(prefix)));
         at = found + strlen(prefix)) {
        kf_buf_add(&kept, at, (size_t)(found - at));
        kf_buf_puts(&kept, instead);
    }
    if (at == text.data)
        return text;
    kf_buf_add(&kept, at, (size_t)(end - at));
    return kf_buf_finish(&kept, arena);
}

/* Removes the workspace's own path, so that files have the names that the user gave. */
static struct kf_bytes localize(struct kf_job *job, struct kf_bytes text)
{
    struct kf_arena *arena = &job->arena;
    const struct kf_compilation *state = job->state;
    const char *up = "";
    for (const char *folder = state->folder; strlen(folder) >= strlen(state->root);
         folder = kf_path_folder(arena, folder)) {
        text = without(arena, text, folder, up);
        up = kf_arena_printf(arena, "../%s", up);
    }
    return text;
}

static struct kf_opt_int count_lines(struct kf_bytes text)
{
    const char *at = text.data, *end = at + text.size;
    int64_t lines = 0;
    for (; at < end; lines++) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        at = newline ? newline + 1 : end;
    }
    return KF_SOME_INT(lines);
}

static struct kf_bytes shorten(struct kf_arena *arena, struct kf_bytes text, size_t limit)
{
    struct kf_transcript whole = {0};
    kf_transcript_add(&whole, text.data, text.size);
    text = kf_transcript_text(&whole, arena, limit, NULL);
    kf_transcript_done(&whole);
    return text;
}

static void note(struct kf_job *job, const char *text)
{
    *KF_PUSH(&job->arena, &((struct kf_compilation *)job->state)->result.notes) = text;
}

static const char *kept_path(struct kf_job *job, const char *name)
{
    return kf_arena_printf(&job->arena, "%s/%s", ((struct kf_compilation *)job->state)->kept, name);
}

/* Has a listing in `kept` come back, under the source's name with this suffix. */
static int publish(struct kf_job *job, const char *name, const char *suffix, struct kf_bytes *ret,
                   struct kf_error *err)
{
    const struct kf_compilation *state = job->state;
    const char *folder = kept_path(job, "artifacts");
    const char *path = kf_arena_printf(&job->arena, "%s/%s.%s", folder, state->stem, suffix);
    int rc = kf_file_read(&job->arena, kept_path(job, name), MAX_LISTING, ret, err);
    if (rc < 0 || (rc = kf_make_folders(folder, 0700, err)) < 0)
        return rc;
    *ret = localize(job, *ret);
    return kf_file_write(path, *ret, 0600, err);
}

static void finish(struct kf_job *job)
{
    struct kf_arena *arena = &job->arena;
    struct kf_compilation *state = job->state;
    struct kf_compile_result *result = &state->result;
    KF_EACH (kernel, result->kernels)
        kernel->name = kf_demangle(arena, kernel->mangled_name);
    if (result->failed_runs)
        result->diagnostics = state->failed;
    result->diagnostics = shorten(arena, result->diagnostics, MAX_DIAGNOSTICS);
    if (state->times.count) {
        struct kf_compile_times times = kf_compile_times_of(&state->times);
        result->compile_ms = kf_arena_copy(arena, &times, sizeof times);
        const char *why = kf_compile_why_uncacheable(job);
        if (why)
            note(job, kf_arena_printf(arena, "This result is not cached: %s.", why));
        state->report.disturbed |= why != NULL;
        if (!result->kernels.count)
            note(job, "There is no kernel. A template gives one only when it is instantiated.");
        kf_job_attach(job, kept_path(job, "artifacts"), "*");
    }
    if (state->times.count && result->failed_runs) {
        state->report.status = KF_STATUS_ERROR;
        state->report.error =
            kf_arena_printf(arena, "%lld of %lld runs failed; %s", (long long)result->failed_runs,
                            (long long)result->runs, state->report.error);
    }
    kf_job_finish(job, &state->report, result);
}

static void on_disassembled(struct kf_job *job, const struct kf_outcome *outcome)
{
    struct kf_arena *arena = &job->arena;
    struct kf_compilation *state = job->state;
    const struct kf_process_end *ending = &outcome->ending;
    struct kf_bytes sass;
    struct kf_error err;
    const char *fault = outcome->failure;
    if (!fault && ending->start_error)
        fault = strerror(ending->start_error);
    else if (!fault && ending->status)
        fault = kf_arena_printf(arena, "cuobjdump %s%s", kf_process_end_describe(arena, ending),
                                kf_transcript_last_line(outcome->err, arena));
    else if (!fault && publish(job, "sass", "sass", &sass, &err) < 0)
        fault = err.text;
    else if (!fault)
        state->result.sass_lines = count_lines(sass);
    if (fault)
        note(job, kf_arena_printf(arena, "There is no SASS: %s.", fault));
    state->report.disturbed |= fault != NULL;
    finish(job);
}

/* cuobjdump can only print, and a listing may be larger than a job's output. */
static void disassemble(struct kf_job *job)
{
    struct kf_arena *arena = &job->arena;
    const struct kf_compilation *state = job->state;
    struct kf_job_command command = {.folder = state->kept};
    const char *script = "exec \"$0\" -sass " KF_COMPILED_CODE " >sass";
    KF_ADD_WORDS(arena, &command.words, "/bin/sh", "-c", script, state->compilers.cuobjdump);
    *KF_PUSH(arena, &command.variables) =
        kf_arena_printf(arena, "PATH=%s:%s", kf_path_folder(arena, state->compilers.nvdisasm),
                        kf_text_or(kf_variables_get(&job->stack->variables, "PATH"), ""));
    *KF_PUSH(arena, &command.variables) = kf_arena_printf(arena, "TMPDIR=%s", state->kept);
    kf_job_run(job, &command, on_disassembled);
}

static const char *find_ptx(struct kf_arena *arena, const char *path)
{
    DIR *folder = opendir(path);
    const char *name = NULL;
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (kf_text_ends(entry->d_name, ".ptx"))
            name = kf_arena_strdup(arena, entry->d_name);
    if (folder)
        closedir(folder);
    return name;
}

/* A variable of the compiler's can override the request. */
static int check_arch(const struct kf_compile_request *request, const char *made,
                      struct kf_error *err)
{
    size_t length = strcspn(request->arch, ":");
    if (!made || (strncmp(made, request->arch, length) == 0 && strchr(":", made[length])))
        return 0;
    return kf_fail(err, -EINVAL,
                   "the compiler built for %.40s, not %s; remove the architecture from its flags "
                   "and its variables",
                   made, request->arch);
}

static int collect_cuda(struct kf_job *job, struct kf_error *err)
{
    struct kf_compilation *state = job->state;
    struct kf_ptxas_output output = kf_ptxas_parse(&job->arena, state->said);
    const char *name = find_ptx(&job->arena, state->kept);
    struct kf_bytes ptx;
    if (!name)
        return kf_fail(err, -ENOENT, "nvcc wrote no PTX; check its flags");
    KF_EACH (arch, output.archs)
        if (check_arch(job->request, *arch, err) < 0)
            return -EINVAL;
    int rc = publish(job, name, "ptx", &ptx, err);
    if (rc < 0)
        return rc;
    state->result.ptx_lines = count_lines(ptx);
    state->result.kernels = output.kernels;
    state->result.diagnostics = output.diagnostics;
    return 0;
}

static int collect_amd(struct kf_job *job, struct kf_error *err)
{
    struct kf_arena *arena = &job->arena;
    struct kf_compilation *state = job->state;
    const struct kf_compile_request *request = job->request;
    struct kf_scope_kernels kernels = {0};
    struct kf_bytes assembly;
    int rc = publish(job, KF_COMPILED_CODE, "s", &assembly, err);
    if (rc < 0 || (strstr(assembly.data, ".amdhsa_kernel") &&
                   (rc = kf_amdgcn_analyze(arena, "the assembly", assembly, &kernels, err)) < 0))
        return rc;
    state->result.isa_lines = count_lines(assembly);
    state->result.diagnostics = state->said;
    KF_EACH (kernel, kernels) {
        if (check_arch(request, kernel->architecture, err) < 0)
            return -EINVAL;
        /* The compiler counts spilled registers, so bytes are known only when there are none. */
        bool no_spills = kernel->spill_count.has && !kernel->spill_count.value;
        *KF_PUSH(arena, &state->result.kernels) =
            (struct kf_compiled_kernel){.mangled_name = kf_text_or(kernel->kernel_name, ""),
                                        .registers = kernel->vgpr_count,
                                        .spill_bytes = {no_spills, 0},
                                        .stack_bytes = kernel->scratch_size,
                                        .shared_memory_bytes = kernel->lds_size,
                                        .analysis = kf_pack(arena, &kf_scope_kernel_table, kernel)};
    }
    bool wrapped = state->compilers.hipcc && !kf_source_is_opencl(request->source);
    if (!wrapped && !state->compilers.rocm && strstr(assembly.data, "s_swappc"))
        note(job, "This clang has no ROCm, so calls such as get_global_id stay calls, and the "
                  "figures differ from a real build's. Install ROCm, or use __builtin_amdgcn_*.");
    return 0;
}

/* Makes the result from what is in `kept`, and ends the job. */
static void collect(struct kf_job *job)
{
    struct kf_arena *arena = &job->arena;
    struct kf_compilation *state = job->state;
    const struct kf_compilers *compilers = &state->compilers;
    const struct kf_compile_request *request = job->request;
    struct kf_bytes source;
    struct kf_error err;
    if (kf_file_read(arena, kf_arena_printf(arena, "%s/%s", state->folder, request->source),
                     MAX_LISTING, &source, NULL) == 0)
        state->result.source_lines = count_lines(source);
    if (state->times.count && (compilers->nvcc ? collect_cuda : collect_amd)(job, &err) < 0) {
        kf_job_fail(job, KF_STATUS_ERROR, "%s", err.text);
    } else if (state->times.count && compilers->cuobjdump && compilers->nvdisasm) {
        disassemble(job);
    } else {
        if (state->times.count && compilers->nvcc)
            note(job,
                 kf_arena_printf(arena, "There is only PTX, as %s is missing; " KF_NO_SASS_FIX ".",
                                 compilers->cuobjdump ? "nvdisasm" : "cuobjdump"));
        finish(job);
    }
}

static struct kf_strings command_for(struct kf_job *job, const char *into)
{
    struct kf_arena *arena = &job->arena;
    const struct kf_compile_request *request = job->request;
    const struct kf_compilation *state = job->state;
    const struct kf_compilers *compilers = &state->compilers;
    struct kf_strings words = {0};
    if (compilers->nvcc) {
        KF_ADD_WORDS(arena, &words, compilers->nvcc, "-x", "cu", "-cubin",
                     kf_arena_printf(arena, "-arch=%s", request->arch), "-Xptxas", "-v", "--keep",
                     "--keep-dir", into);
    } else {
        words =
            kf_amd_command(arena, compilers, kf_source_is_opencl(request->source), request->arch);
        if (!words.count)
            return words;
        *KF_PUSH(arena, &words) = "-S";
    }
    KF_ADD_WORDS(arena, &words, "-MD", "-MF",
                 kf_arena_printf(arena, "%s/" KF_COMPILED_INPUTS, into), "-o",
                 kf_arena_printf(arena, "%s/" KF_COMPILED_CODE, into));
    KF_EACH (flag, state->result.default_flags)
        *KF_PUSH(arena, &words) = *flag;
    KF_EACH (flag, request->flags)
        *KF_PUSH(arena, &words) = *flag;
    *KF_PUSH(arena, &words) =
        kf_arena_printf(arena, "%s%s", strchr("-@", *request->source) ? "./" : "", request->source);
    return words;
}

static kf_job_next on_run;

/* Later runs write elsewhere, so that one that fails spoils nothing. */
static void run(struct kf_job *job)
{
    struct kf_arena *arena = &job->arena;
    const struct kf_compilation *state = job->state;
    const char *into =
        state->times.count ? kf_arena_printf(arena, "%s-again", state->kept) : state->kept;
    struct kf_job_command command = {command_for(job, into), .folder = state->folder,
                                     .whole_output = true};
    struct kf_error err;
    KF_ADD_WORDS(arena, &command.variables, kf_arena_printf(arena, "TMPDIR=%s", into),
                 job->stack->compiler_path);
    if (!command.words.count)
        kf_job_fail(job, KF_STATUS_ERROR, "OpenCL needs clang, and none was found; install it");
    else if (kf_make_folders(into, 0700, &err) < 0)
        kf_job_fail(job, KF_STATUS_CRASHED, "%s", err.text);
    else
        kf_job_run(job, &command, on_run);
}

static const char *advice(const struct kf_compilers *compilers, const char *error)
{
    if (!compilers->nvcc && !compilers->hipcc && !compilers->rocm &&
        (strstr(error, "hip/hip_") || strstr(error, "__global__") || strstr(error, "__device__")))
        return "This clang has no ROCm, and so no HIP headers; install ROCm, or set ROCM_PATH.";
    if (strstr(error, "No such file") || strstr(error, "file not found"))
        return "Only the files and folders that you name are sent; name the headers too.";
    return "";
}

static void note_failure(struct kf_job *job, const struct kf_process_end *ending)
{
    struct kf_arena *arena = &job->arena;
    struct kf_compilation *state = job->state;
    if (state->result.failed_runs++)
        return;
    state->failed = kf_ptxas_parse(arena, state->failed).diagnostics;
    const char *error = shorten(arena, state->failed, MAX_QUOTED).data;
    state->report.status = WIFSIGNALED(ending->status) ? KF_STATUS_CRASHED : KF_STATUS_ERROR;
    state->report.error =
        kf_arena_printf(arena, "the compiler %s%s%s%s", kf_process_end_describe(arena, ending),
                        *error ? ":\n" : "", error, advice(&state->compilers, error));
}

static void on_run(struct kf_job *job, const struct kf_outcome *outcome)
{
    struct kf_arena *arena = &job->arena;
    const struct kf_compile_request *request = job->request;
    struct kf_compilation *state = job->state;
    struct kf_compile_result *result = &state->result;
    const struct kf_process_end *ending = &outcome->ending;
    if (outcome->failure) {
        kf_job_fail(job, outcome->status, "%s", outcome->failure);
        return;
    }
    if (ending->start_error || outcome->out->tail.size) {
        kf_job_fail(job, KF_STATUS_ERROR, "cannot run the compiler: %s",
                    ending->start_error ? strerror(ending->start_error)
                                        : "it printed more than the limit of 16 MiB");
        return;
    }
    if (ending->status ? !result->failed_runs : !state->times.count) {
        const struct kf_buf *head = &outcome->out->head;
        struct kf_bytes said =
            localize(job, (struct kf_bytes){kf_arena_copy(arena, kf_buf_text(head), head->size),
                                            head->size});
        kf_transcript_add(&job->log, said.data, said.size);
        *(ending->status ? &state->failed : &state->said) = said;
    }
    if (ending->status)
        note_failure(job, ending);
    else
        *KF_PUSH(arena, &state->times) = ending->wall_ms;
    if (++result->runs < request->runs &&
        (state->times.count || result->failed_runs < HOPELESS_RUNS))
        run(job);
    else
        collect(job);
}

static int lay_out(struct kf_job *job, struct kf_compilation *state, struct kf_error *err)
{
    struct kf_arena *arena = &job->arena;
    const struct kf_compile_request *request = job->request;
    const char *scratch = kf_job_scratch(job, err), *root = job->workspace;
    if (!scratch)
        return -EIO;
    if (request->text) {
        root = kf_arena_printf(arena, "%s/source", scratch);
        if (kf_make_folders(root, 0700, err) < 0 ||
            kf_file_write(kf_arena_printf(arena, "%s/%s", root, request->source),
                          (struct kf_bytes){request->text, strlen(request->text)}, 0600, err) < 0)
            return -EIO;
    }
    state->folder = state->root = kf_compile_resolve(arena, root);
    if (!*state->root)
        return kf_fail_errno(err, "cannot open %s", root);
    if (request->folder)
        state->folder = kf_arena_printf(arena, "%s/%s", state->root, request->folder);
    state->kept = kf_arena_printf(arena, "%s/output", scratch);
    const char *name = basename(request->source), *dot = strrchr(name, '.');
    state->stem = kf_arena_printf(
        arena, "%.*s.%s", (int)(dot ? (size_t)(dot - name) : strlen(name)), name, request->arch);
    return kf_make_folders(state->folder, 0700, err);
}

static void start(struct kf_job *job)
{
    struct kf_compilation *state = job->state = KF_NEW(&job->arena, struct kf_compilation);
    const struct kf_compile_request *request = job->request;
    struct kf_error err;
    state->compilers = kf_compile_find(job, &(struct kf_strings){0});
    state->result.default_flags =
        kf_compile_default_flags(&job->arena, &request->flags, kf_arch_is_amd(request->arch));
    if (lay_out(job, state, &err) < 0)
        kf_job_fail(job, KF_STATUS_CRASHED, "%s", err.text);
    else
        run(job);
}

const struct kf_family_runner kf_compile_runner = {kf_compile_probe, start, NULL};
