#include "proto/kinds/trace.h"

#include "common/scan.h"
#include "common/text.h"
#include "proto/dtype.h"
#include "proto/kinds/job_variables.h"
#include "proto/kinds/trace_unfit.h"

#include <ctype.h>

const char *const kf_l2_names[] = {"cold", "warm", NULL};
const char *const kf_problem_form_names[] = {"kernelbench", "gpu_mode", NULL};
const char *const kf_timer_names[] = {"kernels", "wall", NULL};

/* tf32 has no usual value: PyTorch allows it for convolutions but not for matrix products. */
const struct kf_trace_setting kf_trace_settings[] = {
    {"compile", "off", {"on", "off"}},
    {"cudnn_benchmark", "off", {"on", "off"}},
    {"sdpa", "auto", {"flash", "efficient", "cudnn", "math", "auto", "cudnn_or_auto"}},
    {"tf32", NULL, {"on", "off"}},
    {0},
};

static const struct kf_field kf_trace_input_fields[] = {
    {KF_FIELD(kf_trace_input, name), .flags = KF_REQUIRED},
    {KF_FIELD(kf_trace_input, shape)},
    {KF_FIELD(kf_trace_input, dtype), .flags = KF_REQUIRED},
    {KF_FIELD(kf_trace_input, strides), .flags = KF_EMPTY_IS_NULL},
    {KF_FIELD(kf_trace_input, channels_last)},
    {KF_FIELD(kf_trace_input, nograd)},
    {KF_FIELD(kf_trace_input, low)},
    {KF_FIELD(kf_trace_input, high)},
    {KF_FIELD(kf_trace_input, constant)},
};
KF_TABLE(kf_trace_input);

static const struct kf_field kf_trace_let_fields[] = {
    {KF_FIELD(kf_trace_let, name), .flags = KF_REQUIRED},
    {KF_FIELD(kf_trace_let, expression), .flags = KF_REQUIRED},
};
static KF_TABLE(kf_trace_let);

static const struct kf_field kf_trace_problem_fields[] = {
    {KF_FIELD_ENUM(kf_trace_problem, form, kf_problem_form_names)},
    {KF_FIELD_LIST(kf_trace_problem, files, kf_pair)},
    {KF_FIELD(kf_trace_problem, arguments)},
    {KF_FIELD(kf_trace_problem, dtype)},
    {KF_FIELD(kf_trace_problem, compile)},
};
static KF_TABLE(kf_trace_problem);

static const struct kf_field kf_trace_request_fields[] = {
    {KF_FIELD(kf_trace_request, expression), .flags = KF_REQUIRED},
    {KF_FIELD_LIST(kf_trace_request, inputs, kf_trace_input)},
    {KF_FIELD_LIST(kf_trace_request, lets, kf_trace_let)},
    {KF_FIELD(kf_trace_request, backward)},
    {KF_FIELD_ENUM(kf_trace_request, l2, kf_l2_names)},
    {KF_FIELD(kf_trace_request, warmup)},
    {KF_FIELD(kf_trace_request, runs)},
    {KF_FIELD_LIST(kf_trace_request, settings, kf_pair)},
    {KF_FIELD(kf_trace_request, flops), .flags = KF_UNKEYED},
    {KF_FIELD(kf_trace_request, workspace)},
    {KF_FIELD(kf_trace_request, against)},
    {KF_FIELD(kf_trace_request, rtol)},
    {KF_FIELD(kf_trace_request, atol)},
    {KF_FIELD(kf_trace_request, job_variables)},
    {KF_FIELD_LIST(kf_trace_request, defines, kf_pair)},
    {KF_FIELD_OPTIONAL(kf_trace_request, problem, kf_trace_problem)},
};
KF_TABLE(kf_trace_request);

static const struct kf_field kf_tensor_fields[] = {
    {KF_FIELD(kf_tensor, name)},     {KF_FIELD(kf_tensor, dtype)},
    {KF_FIELD(kf_tensor, shape)},    {KF_FIELD(kf_tensor, strides)},
    {KF_FIELD(kf_tensor, offset)},   {KF_FIELD(kf_tensor, storage)},
    {KF_FIELD(kf_tensor, distinct)}, {KF_FIELD(kf_tensor, index_high)},
};
static KF_TABLE(kf_tensor);

static const struct kf_field kf_aten_arg_fields[] = {
    {KF_FIELD(kf_aten_arg, name), .flags = KF_REQUIRED},
    {KF_FIELD_LIST(kf_aten_arg, tensors, kf_tensor)},
    {KF_FIELD(kf_aten_arg, numbers)},
    {KF_FIELD(kf_aten_arg, text)},
    {KF_FIELD(kf_aten_arg, written)},
};
static KF_TABLE(kf_aten_arg);

static const struct kf_field kf_aten_call_fields[] = {
    {KF_FIELD(kf_aten_call, name), .flags = KF_REQUIRED},
    {KF_FIELD(kf_aten_call, overload)},
    {KF_FIELD(kf_aten_call, view)},
    {KF_FIELD_LIST(kf_aten_call, args, kf_aten_arg)},
    {KF_FIELD_LIST(kf_aten_call, outputs, kf_tensor)},
};
static KF_TABLE(kf_aten_call);

static const struct kf_field kf_trace_kernel_fields[] = {
    {KF_FIELD(kf_trace_kernel, name), .flags = KF_REQUIRED},
    {KF_FIELD(kf_trace_kernel, duration_us)},
    {KF_FIELD(kf_trace_kernel, launches)},
    {KF_FIELD(kf_trace_kernel, grid), .flags = KF_EMPTY_IS_NULL},
    {KF_FIELD(kf_trace_kernel, block), .flags = KF_EMPTY_IS_NULL},
    {KF_FIELD(kf_trace_kernel, registers)},
    {KF_FIELD(kf_trace_kernel, shared_memory_bytes)},
    {KF_FIELD(kf_trace_kernel, own)},
};
KF_TABLE(kf_trace_kernel);

static const struct kf_field kf_ceiling_fields[] = {
    {KF_FIELD(kf_ceiling, unit), .flags = KF_REQUIRED},
    {KF_FIELD(kf_ceiling, value)},
};
KF_TABLE(kf_ceiling);

static const struct kf_field kf_trace_baseline_fields[] = {
    {KF_FIELD(kf_trace_baseline, correct)},
    {KF_FIELD(kf_trace_baseline, max_abs_error)},
    {KF_FIELD(kf_trace_baseline, mismatch)},
    {KF_FIELD(kf_trace_baseline, duration_us)},
    {KF_FIELD(kf_trace_baseline, noise_pct)},
    {KF_FIELD_LIST(kf_trace_baseline, kernels, kf_trace_kernel)},
    {KF_FIELD(kf_trace_baseline, counted)},
    {KF_FIELD(kf_trace_baseline, span_us)},
    {KF_FIELD(kf_trace_baseline, host_us)},
    {KF_FIELD(kf_trace_baseline, busy_us)},
    {KF_FIELD(kf_trace_baseline, checked_runs)},
};
static KF_TABLE(kf_trace_baseline);

static const struct kf_field kf_trace_result_fields[] = {
    {KF_FIELD(kf_trace_result, duration_us)},
    {KF_FIELD(kf_trace_result, runs)},
    {KF_FIELD(kf_trace_result, noise_pct)},
    {KF_FIELD_ENUM(kf_trace_result, timer, kf_timer_names)},
    {KF_FIELD_LIST(kf_trace_result, kernels, kf_trace_kernel)},
    {KF_FIELD(kf_trace_result, tf32_matmul)},
    {KF_FIELD(kf_trace_result, tf32_conv)},
    {KF_FIELD_LIST(kf_trace_result, inputs, kf_tensor)},
    {KF_FIELD_LIST(kf_trace_result, outputs, kf_tensor)},
    {KF_FIELD_LIST(kf_trace_result, calls, kf_aten_call)},
    {KF_FIELD(kf_trace_result, calls_incomplete)},
    {KF_FIELD_LIST(kf_trace_result, ceilings, kf_ceiling)},
    {KF_FIELD_OPTIONAL(kf_trace_result, counters, kf_profile_result)},
    {KF_FIELD_OPTIONAL(kf_trace_result, baseline, kf_trace_baseline)},
    {KF_FIELD(kf_trace_result, span_us)},
    {KF_FIELD(kf_trace_result, host_us)},
    {KF_FIELD(kf_trace_result, busy_us)},
    {KF_FIELD(kf_trace_result, flush_bytes)},
};
KF_TABLE(kf_trace_result);

enum { MAX_DIMS = 25, MAX_REPEATS = 100000, MAX_MACRO = 4096 };

static int validate_expression(const char *expression, struct kf_error *err)
{
    size_t length = strlen(expression);
    if (length > KF_MAX_EXPRESSION)
        return kf_fail(err, -E2BIG, "the expression is longer than the limit of 64 KiB");
    if (!length || !kf_utf8_valid(expression, length))
        return kf_fail(err, -EINVAL, "the expression is empty or not UTF-8");
    return 0;
}

static int validate_input(const struct kf_trace_input *input, struct kf_error *err)
{
    const struct kf_dtype *dtype = kf_dtype_find(input->dtype);
    if (!dtype)
        return kf_fail(err, -EINVAL, "'%s' is not a dtype's own name", input->dtype);
    if (input->shape.count > MAX_DIMS)
        return kf_fail(err, -EINVAL, "more dimensions than the limit of %d", MAX_DIMS);
    int64_t bytes = dtype->bytes;
    KF_EACH (size, input->shape) {
        if (*size < 0)
            return kf_fail(err, -EINVAL, "the size %lld is negative", (long long)*size);
        if (__builtin_mul_overflow(bytes, *size, &bytes))
            return kf_fail(err, -EINVAL, "the tensor would be larger than 2^63 bytes");
    }
    if (input->strides.count && input->strides.count != input->shape.count)
        return kf_fail(err, -EINVAL, "%zu strides for %zu dimensions; give one for each",
                       input->strides.count, input->shape.count);
    KF_EACH (stride, input->strides)
        if (*stride < 0)
            return kf_fail(err, -EINVAL, "the stride %lld is negative", (long long)*stride);
    if (input->channels_last && input->strides.count)
        return kf_fail(err, -EINVAL, "give channels_last or strides, not both");
    if (input->channels_last && input->shape.count != 4 && input->shape.count != 5)
        return kf_fail(err, -EINVAL, "channels_last needs 4 or 5 dimensions");
    if (input->low.has != input->high.has || input->low.value > input->high.value)
        return kf_fail(err, -EINVAL, "a range is LO..HI, with LO no greater than HI");
    return 0;
}

static int validate_settings(const struct kf_pairs *settings, struct kf_error *err)
{
    const struct kf_trace_setting *known = kf_trace_settings;
    KF_EACH (setting, *settings) {
        while (known->name && strcmp(known->name, setting->name) != 0)
            known++;
        if (!known->name || kf_text_equal(known->usual, setting->value) ||
            kf_enum_find(known->values, setting->value, strlen(setting->value)) < 0)
            return kf_fail(err, -EINVAL, "the setting %s=%s is unknown, a default or out of order",
                           setting->name, setting->value);
        known++;
    }
    return 0;
}

/* A value must stay one line of C, and nvcc and hipcc hand their arguments to a shell. */
static int validate_macro(const char *value, struct kf_error *err)
{
    size_t length = strlen(value);
    if (length > MAX_MACRO || !kf_utf8_valid(value, length))
        return kf_fail(err, -EINVAL, "the value is past the limit of 4 KiB, or is not UTF-8");
    for (; *value; value++)
        if (iscntrl((unsigned char)*value) || strchr("$`\\", *value))
            return kf_fail(err, -EINVAL, "a value cannot hold $, `, \\ or a control character");
    return 0;
}

static int validate_defines(const struct kf_pairs *defines, bool own, struct kf_error *err)
{
    if (defines->count && !own)
        return kf_fail(err, -EINVAL, "defines need a workspace with a .cu or .hip module");
    KF_EACH (define, *defines) {
        if (!*define->name || define->name[kf_name_length(define->name)])
            return kf_fail(err, -EINVAL, "'%.80s' is not a macro's name", define->name);
        if (define > defines->items && strcmp(define[-1].name, define->name) >= 0)
            return kf_fail(err, -EINVAL, "defines must have distinct names, in sorted order");
        if (validate_macro(define->value, err) < 0)
            return kf_wrap(err, -EINVAL, "define %.80s", define->name);
    }
    return 0;
}

static int validate_baseline(const struct kf_trace_request *request, struct kf_error *err)
{
    if (!request->against && (request->rtol.has || request->atol.has))
        return kf_fail(err, -EINVAL, "rtol and atol need a baseline to check against");
    if (!(request->rtol.value >= 0 && request->atol.value >= 0))
        return kf_fail(err, -EINVAL, "rtol and atol cannot be negative");
    int rc = request->against ? validate_expression(request->against, err) : 0;
    return rc < 0 ? kf_wrap(err, rc, "against") : 0;
}

static int validate_problem(const struct kf_trace_request *request, bool own, struct kf_error *err)
{
    const struct kf_trace_problem *problem = request->problem;
    if (!own || !request->against || request->inputs.count || request->lets.count ||
        request->backward)
        return kf_fail(err, -EINVAL,
                       "a problem needs a workspace and a baseline, and takes no inputs, lets or "
                       "backward pass");
    const struct kf_dtype *dtype = problem->dtype ? kf_dtype_find(problem->dtype) : NULL;
    if (problem->dtype && (!dtype || dtype->class != KF_DTYPE_FLOAT || dtype->bytes < 2))
        return kf_fail(err, -EINVAL, "a problem's dtype is float16, bfloat16, float32 or float64");
    size_t bytes = 0;
    KF_EACH (file, problem->files) {
        if (!*file->name || *file->name == '.' || strchr(file->name, '/'))
            return kf_fail(err, -EINVAL, "'%.80s' is not a plain file name", file->name);
        if (file > problem->files.items && strcmp(file[-1].name, file->name) >= 0)
            return kf_fail(err, -EINVAL, "a problem's files need distinct names, in sorted order");
        size_t length = strlen(kf_text_or(file->value, ""));
        if (length && !kf_utf8_valid(file->value, length))
            return kf_fail(err, -EINVAL, "%.80s is not UTF-8", file->name);
        bytes += length;
    }
    if (bytes > KF_MAX_PROBLEM)
        return kf_fail(err, -E2BIG, "the problem's files are larger than the limit of 256 KiB");
    return 0;
}

static int validate(const struct kf_trace_request *request, bool own, struct kf_error *err)
{
    if (own == kf_hash_is_zero(request->workspace))
        return kf_fail(err, -EINVAL, "a workspace goes with the kinds that end in .own, always");
    int rc = validate_expression(request->expression, err);
    if (rc < 0)
        return rc;
    KF_EACH (input, request->inputs) {
        if (input > request->inputs.items && strcmp(input[-1].name, input->name) >= 0)
            return kf_fail(err, -EINVAL, "inputs must have distinct names, in sorted order");
        if ((rc = validate_input(input, err)) < 0)
            return kf_wrap(err, rc, "shape of %s", input->name);
    }
    KF_EACH (let, request->lets)
        if ((rc = validate_expression(let->expression, err)) < 0)
            return kf_wrap(err, rc, "let %s", let->name);
    if (request->warmup.value < 0 || request->warmup.value > MAX_REPEATS)
        return kf_fail(err, -EINVAL, "warmup must be from 0 to %d", MAX_REPEATS);
    if (request->runs.has && (request->runs.value < 1 || request->runs.value > MAX_REPEATS))
        return kf_fail(err, -EINVAL, "runs must be from 1 to %d", MAX_REPEATS);
    if (request->flops.value < 0)
        return kf_fail(err, -EINVAL, "flops cannot be negative");
    rc = validate_baseline(request, err);
    if (rc == 0 && request->problem)
        rc = validate_problem(request, own, err);
    if (rc == 0)
        rc = validate_defines(&request->defines, own, err);
    return rc < 0 ? rc : validate_settings(&request->settings, err);
}

static int validate_plain(const void *request, struct kf_error *err)
{
    return validate(request, false, err);
}

static int validate_own(const void *request, struct kf_error *err)
{
    return validate(request, true, err);
}

void kf_trace_put_dims(struct kf_buf *line, const struct kf_ints *dims, char between)
{
    for (size_t i = 0; i < dims->count; i++) {
        if (i)
            kf_buf_putc(line, between);
        kf_buf_put_int(line, dims->items[i]);
    }
}

void kf_trace_put_input_options(struct kf_buf *line, const struct kf_trace_input *input)
{
    kf_buf_puts(line, input->channels_last ? ":channels_last" : "");
    kf_buf_puts(line, input->nograd ? ":nograd" : "");
    kf_buf_puts(line, input->constant ? ":constant" : "");
    kf_buf_puts(line, input->strides.count ? ":strides=" : "");
    kf_trace_put_dims(line, &input->strides, ',');
    if (input->low.has)
        kf_buf_printf(line, ":range=%.15g..%.15g", input->low.value, input->high.value);
}

static void put_settings(struct kf_buf *line, const struct kf_trace_request *request)
{
    KF_EACH (setting, request->settings)
        kf_buf_printf(line, " %s=%s", setting->name, setting->value);
}

static void put_problem(struct kf_buf *line, const struct kf_trace_problem *problem)
{
    struct kf_buf files = {0};
    KF_EACH (file, problem->files)
        kf_buf_printf(&files, "%s\n%s\n", file->name, kf_text_or(file->value, ""));
    kf_buf_printf(line, " problem=%.8s", kf_hash_hex(kf_hash_of(files.data, files.size)).text);
    kf_buf_done(&files);
    if (problem->arguments)
        kf_buf_printf(line, " case=%s", problem->arguments);
    if (problem->dtype)
        kf_buf_printf(line, " dtype=%s", problem->dtype);
    kf_buf_puts(line, problem->compile ? " baseline=compile" : "");
}

void kf_trace_put_options(struct kf_buf *line, const struct kf_trace_request *request,
                          bool in_summary)
{
    if (in_summary)
        put_settings(line, request);
    kf_buf_puts(line, request->backward ? " backward" : "");
    kf_buf_puts(line, request->l2 == KF_L2_WARM ? " l2=warm" : "");
    if (!in_summary)
        put_settings(line, request);
    if (request->warmup.has)
        kf_buf_printf(line, " warmup=%lld", (long long)request->warmup.value);
    if (request->runs.has)
        kf_buf_printf(line, " runs=%lld", (long long)request->runs.value);
    if (!kf_hash_is_zero(request->workspace))
        kf_buf_printf(line, " with=%.8s", kf_hash_hex(request->workspace).text);
    KF_EACH (define, request->defines)
        kf_buf_printf(line, " define %s=%s", define->name, define->value);
    if (request->problem)
        put_problem(line, request->problem);
    if (in_summary && request->against)
        kf_buf_printf(line, " against %s", request->against);
    if (request->rtol.has)
        kf_buf_printf(line, " rtol=%g", request->rtol.value);
    if (request->atol.has)
        kf_buf_printf(line, " atol=%g", request->atol.value);
}

static const char *summarize(struct kf_arena *arena, const void *any)
{
    const struct kf_trace_request *request = any;
    struct kf_buf line = {0};
    kf_buf_puts(&line, request->expression);
    KF_EACH (input, request->inputs) {
        kf_buf_printf(&line, " %s=", input->name);
        kf_trace_put_dims(&line, &input->shape, ',');
        kf_buf_printf(&line, ":%s", input->dtype);
        kf_trace_put_input_options(&line, input);
    }
    KF_EACH (let, request->lets)
        kf_buf_printf(&line, " let %s=%s", let->name, let->expression);
    kf_trace_put_options(&line, request, true);
    return kf_summary_finish(&line, arena, &request->job_variables);
}

static double headline(const void *result)
{
    return ((const struct kf_trace_result *)result)->duration_us;
}

static struct kf_hash workspace(const void *request)
{
    return ((const struct kf_trace_request *)request)->workspace;
}

static struct kf_opt_float ratio(double theirs, double ours)
{
    return theirs > 0 && ours > 0 ? KF_SOME_FLOAT(theirs / ours) : (struct kf_opt_float){0};
}

/* The span is taken with all launches queued ahead, so a long gap in it is work on the host. */
static bool waits_for_host(const struct kf_trace_result *result)
{
    double gaps_us = 0;
    KF_EACH (kernel, result->kernels)
        gaps_us += 5.0 * (double)kernel->launches;
    return result->span_us.value > 2 * result->duration_us + gaps_us;
}

double kf_trace_effective_us(const struct kf_trace_result *result)
{
    if (waits_for_host(result))
        return result->span_us.value;
    return result->busy_us.has ? result->busy_us.value : result->duration_us;
}

struct kf_opt_float kf_trace_speedup(const struct kf_trace_result *result)
{
    const struct kf_trace_baseline *baseline = result ? result->baseline : NULL;
    if (!baseline || !baseline->correct)
        return (struct kf_opt_float){0};
    double busy_us = baseline->busy_us.has ? baseline->busy_us.value : baseline->duration_us;
    return ratio(waits_for_host(result) ? baseline->span_us.value : busy_us,
                 kf_trace_effective_us(result));
}

struct kf_opt_float kf_trace_eager_speedup(const struct kf_trace_result *result)
{
    const struct kf_trace_baseline *baseline = result ? result->baseline : NULL;
    if (!baseline || !baseline->correct)
        return (struct kf_opt_float){0};
    return ratio(KF_MAX(baseline->span_us.value, baseline->host_us.value),
                 KF_MAX(result->span_us.value, result->host_us.value));
}

/* A trace with counters is a kind of its own, so that a new ncu spares the results of plain traces.
 * So is one with a workspace of the user's own code. Its environment also holds the versions of the
 * installed packages, any of which that code may import. */
#define TRACE(suffix, ncu, own)                                                                    \
    {                                                                                              \
        .name = "trace" suffix, .method = 1, .request = &kf_trace_request_table,                   \
        .result = &kf_trace_result_table, .needs = KF_NEEDS_QUIET_GPU, .tool = "pytorch",          \
        .env_parts = KF_ENV_DEVICE | KF_ENV_POWER | KF_ENV_RUNTIME | KF_ENV_PYTORCH |              \
                     ((ncu) || (own) ? KF_ENV_TOOL : 0),                                           \
        .default_timeout_s = (ncu) ? 600 : 120, .headline_unit = "us",                             \
        .validate = (own) ? validate_own : validate_plain, .unfit = kf_trace_unfit,                \
        .summarize = summarize, .headline = headline, .workspace = (own) ? workspace : NULL,       \
        .stays_warm = (own) && !(ncu)                                                              \
    }

const struct kf_kind kf_kind_trace = TRACE("", false, false);
const struct kf_kind kf_kind_trace_ncu = TRACE(".ncu", true, false);
const struct kf_kind kf_kind_trace_own = TRACE(".own", false, true);
const struct kf_kind kf_kind_trace_ncu_own = TRACE(".ncu.own", true, true);
