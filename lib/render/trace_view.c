/* How the records of `trace` look: as JSON, as a row of a table, and as a page. */
#include "common/json.h"
#include "common/text.h"
#include "lib/analysis/demangle.h"
#include "lib/analysis/figures.h"
#include "lib/analysis/roofline.h"
#include "lib/analysis/work_summary.h"
#include "lib/render/job.h"
#include "lib/render/listing.h"
#include "lib/render/page.h"
#include "lib/render/profile_view.h"
#include "lib/render/records.h"
#include "lib/render/trace_baseline.h"
#include "lib/render/trace_names.h"
#include "proto/codec/json_codec.h"

#include <math.h>

enum { BAR_WIDTH = 16, MOST_OUTPUTS = 4, TABLE_INDENT = 2 };

/* These tables give parts of a request and of a result, in the order in which JSON has them. */
static const struct kf_field asked_fields[] = {
    {KF_FIELD_LIST(kf_trace_request, inputs, kf_trace_input)},
    {KF_FIELD(kf_trace_request, backward)},
    {KF_FIELD_ENUM(kf_trace_request, l2, kf_l2_names)},
};
static const struct kf_table asked_table = {0, asked_fields, KF_COUNT(asked_fields)};
static const struct kf_field timing_fields[] = {
    {KF_FIELD(kf_trace_result, duration_us)},
    {KF_FIELD(kf_trace_result, runs)},
    {KF_FIELD(kf_trace_result, noise_pct)},
    {KF_FIELD_ENUM(kf_trace_result, timer, kf_timer_names)},
};
static const struct kf_table timing_table = {0, timing_fields, KF_COUNT(timing_fields)};
static const struct kf_field launch_fields[] = {
    {KF_FIELD(kf_trace_result, span_us)},
    {KF_FIELD(kf_trace_result, host_us)},
};
static const struct kf_table launch_table = {0, launch_fields, KF_COUNT(launch_fields)};
static const struct kf_field kernel_fields[] = {
    {KF_FIELD(kf_trace_kernel, duration_us)},
    {KF_FIELD(kf_trace_kernel, launches)},
    {KF_FIELD(kf_trace_kernel, grid), .flags = KF_EMPTY_IS_NULL},
    {KF_FIELD(kf_trace_kernel, block), .flags = KF_EMPTY_IS_NULL},
    {KF_FIELD(kf_trace_kernel, registers)},
    {KF_FIELD(kf_trace_kernel, shared_memory_bytes)},
};
static const struct kf_table kernel_table = {0, kernel_fields, KF_COUNT(kernel_fields)};

static struct kf_roofline roofline_of(const struct kf_subject *subject)
{
    if (!subject->result)
        return (struct kf_roofline){0};
    return kf_roofline_of(subject->arena, subject->peaks, subject->record->env, subject->request,
                          subject->result);
}

/* Gives the subject's request, with the range that each index without one was given. */
static struct kf_trace_request request_as_run(const struct kf_subject *subject)
{
    const struct kf_trace_result *result = subject->result;
    struct kf_trace_request request = *(const struct kf_trace_request *)subject->request;
    if (!result || !request.inputs.count)
        return request;
    size_t size = request.inputs.count * sizeof *request.inputs.items;
    request.inputs.items = kf_arena_copy(subject->arena, request.inputs.items, size);
    KF_EACH (tensor, result->inputs)
        KF_EACH (input, request.inputs)
            if (tensor->index_high.has && kf_text_equal(tensor->name, input->name)) {
                input->low = KF_SOME_FLOAT(0);
                input->high = KF_SOME_FLOAT((double)tensor->index_high.value);
            }
    return request;
}

/* NULL if it is not known. */
static const char *launch_bound(const struct kf_trace_result *result)
{
    if (!result || !result->host_us.has)
        return NULL;
    return kf_trace_is_launch_bound(result) ? "true" : "false";
}

static struct kf_work_summary work_of(const struct kf_subject *subject)
{
    if (!subject->result)
        return (struct kf_work_summary){0};
    return kf_work_summary_of(subject->arena, subject->request, subject->result);
}

static void put_work(const struct kf_subject *subject, struct kf_buf *json)
{
    struct kf_work_summary work = work_of(subject);
    kf_json_put_raw_member(json, "work", work.family ? "{" : NULL);
    if (!work.family)
        return;
    kf_json_put_member(json, "family", work.family);
    kf_json_put_member(json, "dtype", work.dtype);
    kf_json_put_key(json, "calls");
    kf_buf_put_int(json, work.calls);
    KF_EACH (size, work.sizes) {
        kf_json_put_key(json, size->name);
        kf_json_put_optional(json, size->value);
    }
    kf_buf_putc(json, '}');
}

static const char *known_sizes(struct kf_arena *arena, const struct kf_work_summary *work)
{
    struct kf_strings words = {0};
    KF_EACH (size, work->sizes)
        if (size->value.has)
            *KF_PUSH(arena, &words) =
                kf_arena_printf(arena, "%s=%.15g", size->name, size->value.value);
    return kf_strings_join(arena, &words, " ");
}

/* The prefix leaves names such as M and family to the user's axes. */
static void set_work(const struct kf_subject *subject, struct kf_sheet *sheet)
{
    struct kf_work_summary work = work_of(subject);
    kf_sheet_set(sheet, "work.family", 0, work.family);
    kf_sheet_set(sheet, "work.dtype", 0, work.dtype);
    kf_sheet_set(sheet, "work.sizes", 0, known_sizes(subject->arena, &work));
}

static void put_work_field(const struct kf_subject *subject, struct kf_output *out)
{
    struct kf_work_summary work = work_of(subject);
    const char *sizes = known_sizes(subject->arena, &work);
    if (work.calls)
        kf_page_field(out, "Work", work.family, *sizes ? sizes : NULL);
}

static void put_lets(struct kf_buf *json, const struct kf_trace_request *request)
{
    kf_json_put_raw_member(json, "lets", "{");
    KF_EACH (let, request->lets)
        kf_json_put_member(json, let->name, let->expression);
    kf_buf_putc(json, '}');
}

/* The values stay text, since 1.0 and 1 are different macros. */
static void put_defines(struct kf_buf *json, const struct kf_trace_request *request)
{
    kf_json_put_raw_member(json, "defines", "{");
    KF_EACH (define, request->defines)
        kf_json_put_member(json, define->name, define->value);
    kf_buf_putc(json, '}');
}

/* Gives `some` if a kernel of the user's own ran, `none` if none did, and NULL if it is not known.
 * A worker that measured no span, or checked no timed run, did not mark kernels either. */
static const char *own_kernels(const struct kf_subject *subject, const char *some, const char *none)
{
    const struct kf_trace_request *request = subject->request;
    const struct kf_trace_result *result = subject->result;
    if (!result || kf_hash_is_zero(request->workspace) || result->timer == KF_TIMER_WALL)
        return NULL;
    KF_EACH (kernel, result->kernels)
        if (kernel->own)
            return some;
    bool marked = result->baseline ? result->baseline->checked_runs.has : result->span_us.has;
    return marked ? none : NULL;
}

static bool ran_no_own_kernel(const struct kf_subject *subject)
{
    return own_kernels(subject, NULL, "") != NULL;
}

/* PyTorch leaves a name mangled if it is very long, as CUTLASS's are. */
static void put_kernels(const struct kf_subject *subject, struct kf_buf *json)
{
    const struct kf_trace_result *result = subject->result;
    const char *any_own = own_kernels(subject, "true", "false");
    kf_json_put_raw_member(json, "own_kernels", any_own);
    kf_json_put_raw_member(json, "kernels", result ? "[" : NULL);
    if (!result)
        return;
    KF_EACH (kernel, result->kernels) {
        kf_buf_puts(json, kernel > result->kernels.items ? ",{" : "{");
        kf_json_put_member(json, "name", kf_demangle(subject->arena, kernel->name));
        kf_json_put_members(json, &kernel_table, kernel);
        kf_json_put_raw_member(json, "own", !any_own ? NULL : kernel->own ? "true" : "false");
        kf_buf_putc(json, '}');
    }
    kf_buf_putc(json, ']');
}

static void put_counters(const struct kf_subject *subject, struct kf_buf *json)
{
    const struct kf_trace_result *result = subject->result;
    if (!result || !result->counters) {
        kf_json_put_raw_member(json, "counters", NULL);
        return;
    }
    kf_json_put_raw_member(json, "counters", "{");
    kf_profile_members(subject->arena, result->counters, json);
    kf_buf_putc(json, '}');
}

static void members(const struct kf_subject *subject, struct kf_buf *json)
{
    const struct kf_trace_request *request = subject->request;
    kf_json_put_member(json, "op", request ? request->expression : NULL);
    struct kf_trace_request as_run =
        request ? request_as_run(subject) : (struct kf_trace_request){0};
    kf_json_put_members(json, &asked_table, request ? &as_run : NULL);
    if (request) {
        kf_json_put_pairs(json, "settings", &request->settings);
        put_lets(json, request);
        put_defines(json, request);
    } else {
        kf_json_put_raw_member(json, "settings", NULL);
        kf_json_put_raw_member(json, "lets", NULL);
        kf_json_put_raw_member(json, "defines", NULL);
    }
    kf_json_put_members(json, &timing_table, subject->result);
    kf_json_put_members(json, &launch_table, subject->result);
    kf_json_put_raw_member(json, "launch_bound", launch_bound(subject->result));
    put_kernels(subject, json);
    if (request && !kf_hash_is_zero(request->workspace))
        kf_json_put_member(json, "workspace", kf_hash_hex(request->workspace).text);
    kf_baseline_members(subject, json);
    if (kf_kind_is(subject->record->kind, kf_kind_trace_ncu.name))
        put_counters(subject, json);
    put_work(subject, json);
    if (!subject->result) {
        kf_json_put_raw_member(json, "roofline", NULL);
        return;
    }
    struct kf_roofline roofline = roofline_of(subject);
    kf_json_put_key(json, "roofline");
    kf_json_put_struct(json, &kf_roofline_table, &roofline);
}

static const char *dims_text(struct kf_arena *arena, const struct kf_ints *dims)
{
    struct kf_buf text = {0};
    kf_trace_put_dims(&text, dims, 'x');
    return dims->count ? kf_buf_finish(&text, arena).data : "scalar";
}

static const char *input_options_text(struct kf_arena *arena, const struct kf_trace_input *input)
{
    struct kf_buf text = {0};
    kf_trace_put_input_options(&text, input);
    return kf_buf_finish(&text, arena).data;
}

static const char *options_text(struct kf_arena *arena, const struct kf_trace_request *request)
{
    struct kf_buf text = {0};
    kf_trace_put_options(&text, request, false);
    kf_buf_consume(&text, text.size > 0);
    return kf_buf_finish(&text, arena).data;
}

/* NULL unless every input has the same. */
static const char *common_dtype(const struct kf_trace_request *request)
{
    const char *dtype = NULL;
    KF_EACH (input, request->inputs) {
        if (dtype && strcmp(dtype, input->dtype) != 0)
            return NULL;
        dtype = input->dtype;
    }
    return dtype;
}

static const char *describe_inputs(const struct kf_subject *subject)
{
    struct kf_arena *arena = subject->arena;
    const struct kf_trace_request as_run = request_as_run(subject), *request = &as_run;
    bool mixed = !common_dtype(request);
    struct kf_buf text = {0};
    KF_EACH (input, request->inputs)
        kf_buf_printf(&text, "%s%s=%s%s%s%s", text.size ? " " : "", input->name,
                      dims_text(arena, &input->shape), mixed ? ":" : "", mixed ? input->dtype : "",
                      input_options_text(arena, input));
    KF_EACH (let, request->lets)
        kf_buf_printf(&text, "%s%s=%s", text.size ? " " : "", let->name, let->expression);
    return kf_buf_finish(&text, arena).data;
}

static void set_request(const struct kf_subject *subject, bool exact, struct kf_sheet *sheet)
{
    const struct kf_trace_request *request = subject->request;
    const char *op = request ? request->expression : NULL;
    const struct kf_pairs *axes = &subject->record->label.axes;
    const unsigned key = KF_COLUMN_KEY | KF_COLUMN_HOISTS | KF_COLUMN_SHRINKS;
    kf_sheet_section(sheet, KF_SECTION_SUBJECT);
    kf_sheet_set(sheet, "op", key, exact ? op : kf_trace_short_op(op));

    /* An axis of this name shares the column, and has filled it already. */
    kf_sheet_section(sheet, KF_SECTION_AXES);
    kf_sheet_set(sheet, "dtype", key, request ? kf_text_or(common_dtype(request), "") : NULL);

    /* Axes mostly say all that the shapes would. */
    kf_sheet_section(sheet, KF_SECTION_DETAILS);
    kf_sheet_set(sheet, "inputs", axes->count ? (key & ~KF_COLUMN_KEY) | KF_COLUMN_TIEBREAK : key,
                 request ? describe_inputs(subject) : NULL);
    kf_sheet_set(sheet, "options", key, request ? options_text(subject->arena, request) : NULL);
    kf_sheet_section(sheet, KF_SECTION_RESULT);
}

static const char *primary_kernel(const struct kf_subject *subject)
{
    const struct kf_trace_result *result = subject->result;
    return result->kernels.count ? kf_demangle(subject->arena, result->kernels.items[0].name) : "";
}

static void values(const struct kf_subject *subject, struct kf_sheet *sheet)
{
    const struct kf_trace_request *request = subject->request;
    struct kf_roofline roofline = roofline_of(subject);
    set_request(subject, true, sheet);
    kf_sheet_set_fields(sheet, &timing_table, subject->result);
    kf_sheet_set(sheet, "kernel", 0, subject->result ? primary_kernel(subject) : NULL);
    kf_sheet_set_fields(sheet, &kf_roofline_table, &roofline);
    kf_baseline_values(subject, sheet);
    kf_sheet_set_fields(sheet, &launch_table, subject->result);
    kf_sheet_set(sheet, "launch_bound", 0, launch_bound(subject->result));
    set_work(subject, sheet);
    if (request && !kf_hash_is_zero(request->workspace))
        kf_sheet_set(sheet, "own_kernels", 0, own_kernels(subject, "true", "false"));
}

static void add_footnotes(struct kf_subject *subject, const struct kf_roofline *roofline)
{
    const struct kf_trace_result *result = subject->result;
    if (result && result->timer == KF_TIMER_WALL)
        *KF_PUSH(subject->arena, &subject->footnotes) = kf_trace_wall_note;
    if (result && kf_trace_is_launch_bound(result))
        *KF_PUSH(subject->arena, &subject->footnotes) =
            "A point is bound by its launch if the host needs longer for a call than the GPU does.";
    if (ran_no_own_kernel(subject))
        *KF_PUSH(subject->arena, &subject->footnotes) =
            "Where \"own kernels\" is none, only PyTorch's or a library's kernels ran.";
    if (roofline->peak_source && strcmp(roofline->peak_source, "table") != 0)
        *KF_PUSH(subject->arena, &subject->footnotes) =
            "Where a device has no published peak, \"peak\" is against a measured ceiling.";
    if (roofline->compute_pct.value > 100 || roofline->memory_pct.value > 100)
        *KF_PUSH(subject->arena, &subject->footnotes) =
            "A point over 100% of peak says why when it is shown alone, and in --json.";
}

static void cells(struct kf_subject *subject, struct kf_sheet *sheet)
{
    const struct kf_trace_result *result = subject->result;
    struct kf_roofline roofline = roofline_of(subject);
    struct kf_opt_float nearest = {roofline.compute_pct.has || roofline.memory_pct.has,
                                   fmax(roofline.compute_pct.value, roofline.memory_pct.value)};
    const struct kf_trace_request *request = subject->request;
    set_request(subject, false, sheet);
    kf_sheet_section(sheet, KF_SECTION_DETAILS);
    kf_sheet_set(sheet, "against", KF_COLUMN_KEY | KF_COLUMN_HOISTS | KF_COLUMN_SHRINKS,
                 request ? kf_text_or(request->against, "") : NULL);
    kf_sheet_section(sheet, KF_SECTION_RESULT);
    kf_sheet_set(sheet, "time (us)", KF_COLUMN_NUMBER,
                 result ? kf_arena_printf(subject->arena, "%.2f", result->duration_us) : NULL);
    bool waits = result && kf_trace_is_launch_bound(result);
    kf_sheet_set(sheet, "host (us)", KF_COLUMN_NUMBER,
                 waits ? kf_arena_printf(subject->arena, "%.1f", result->host_us.value) : NULL);
    kf_baseline_cells(subject, sheet);
    kf_sheet_set(sheet, "TFLOP/s", KF_COLUMN_NUMBER,
                 kf_figure_bare_rate(roofline.tflops, "FLOP/s").text);
    kf_sheet_set(sheet, "TB/s", KF_COLUMN_NUMBER, kf_figure_bare_rate(roofline.tbps, "B/s").text);
    kf_sheet_set(sheet, "peak", KF_COLUMN_NUMBER, kf_figure_percent(nearest).text);
    kf_sheet_set(sheet, "bound", 0, waits ? "launch" : roofline.bottleneck);
    kf_sheet_set(sheet, "own kernels", KF_COLUMN_HOISTS, own_kernels(subject, "yes", "none"));
    kf_sheet_set(sheet, "kernel", KF_COLUMN_SHRINKS | KF_COLUMN_HOISTS,
                 result ? kf_trace_short_name(subject->arena, primary_kernel(subject)) : NULL);
    add_footnotes(subject, &roofline);
}

/* The worker knows best: "fp8" has become the device's own type by then. */
static const char *actual_dtype(const struct kf_trace_result *result,
                                const struct kf_trace_input *input)
{
    KF_EACH (tensor, result->inputs)
        if (tensor->dtype && kf_text_equal(tensor->name, input->name))
            return tensor->dtype;
    return input->dtype;
}

static void put_request(const struct kf_subject *subject, struct kf_output *out)
{
    struct kf_arena *arena = subject->arena;
    const struct kf_trace_request as_run = request_as_run(subject), *request = &as_run;
    const struct kf_trace_result *result = subject->result;
    kf_page_line(out, KF_TONE_STRONG, request->expression);
    kf_page_gap(out);
    if (subject->record->label.name)
        kf_page_field(out, "Name", NULL, subject->record->label.name);
    const char *label = "Inputs";
    KF_EACH (input, request->inputs) {
        kf_page_field(out, label, NULL,
                      kf_arena_printf(arena, "%s = %s %s%s", input->name,
                                      dims_text(arena, &input->shape), actual_dtype(result, input),
                                      input_options_text(arena, input)));
        label = NULL;
    }
    KF_EACH (let, request->lets) {
        kf_page_field(out, label, NULL,
                      kf_arena_printf(arena, "%s = %s", let->name, let->expression));
        label = NULL;
    }
    const char *options = options_text(arena, request);
    if (*options)
        kf_page_field(out, "Options", NULL, options);
}

static void put_outputs(const struct kf_subject *subject, struct kf_output *out)
{
    const struct kf_tensors *outputs = &((const struct kf_trace_result *)subject->result)->outputs;
    struct kf_buf line = {0};
    for (size_t i = 0; i < KF_MIN(outputs->count, MOST_OUTPUTS); i++)
        kf_buf_printf(&line, "%s%s %s", i ? ", " : "",
                      dims_text(subject->arena, &outputs->items[i].shape),
                      kf_text_or(outputs->items[i].dtype, ""));
    if (outputs->count > MOST_OUTPUTS)
        kf_buf_printf(&line, " and %zu more", outputs->count - MOST_OUTPUTS);
    if (line.size)
        kf_page_field(out, outputs->count > 1 ? "Outputs" : "Output", NULL, line.data);
    kf_buf_done(&line);
}

static void put_time(const struct kf_subject *subject, struct kf_output *out)
{
    const struct kf_trace_request *request = subject->request;
    const struct kf_trace_result *result = subject->result;
    bool wall = result->timer == KF_TIMER_WALL;
    struct kf_buf line = {0};
    kf_buf_printf(&line, "%s time, median of %lld run%s", wall ? "wall" : "kernel",
                  (long long)result->runs, kf_plural(result->runs));
    if (result->noise_pct.has)
        kf_buf_printf(&line, ", noise %s", kf_figure_percent(result->noise_pct).text);
    kf_buf_printf(&line, ", %s %s", kf_l2_names[request->l2], wall ? "cache" : "L2");
    kf_page_field(out, "Time", kf_figure_duration(result->duration_us).text, line.data);
    kf_buf_done(&line);
    if (!wall && result->host_us.has) {
        kf_page_field(out, "Span", kf_figure_duration(result->span_us.value).text,
                      "first launch to last, when they are queued ahead");
        kf_page_field(out, "Host", kf_figure_duration(result->host_us.value).text,
                      "until the call returns");
    }
    if (result->kernels.count)
        kf_page_field(out, "Primary kernel", NULL,
                      kf_trace_cut_name(subject->arena, result->kernels.items[0].name));
    if (ran_no_own_kernel(subject))
        kf_page_field(out, "Own kernels", "none", "only PyTorch's or a library's kernels ran");
}

struct side {
    const char *label, *unit;
    const char *peak_of; /* the compute unit, or NULL */
    struct kf_opt_float rate, percent, peak;
};

static const char *peak_name(const char *source)
{
    if (kf_text_equal(source, "measured"))
        return "measured ceiling";
    return kf_text_equal(source, "mixed") ? "peak or ceiling" : "peak";
}

static void put_side(struct kf_arena *arena, struct side side, const char *source,
                     struct kf_output *out)
{
    if (!side.rate.has) {
        kf_page_field(out, side.label, NULL, "not known");
        return;
    }
    struct kf_figure rate = kf_figure_rate(side.rate.value, side.unit);
    struct kf_buf line = {0};
    if (side.percent.has && side.peak.has) {
        /* The peak goes without its unit only if the rate has the same. */
        struct kf_figure peak = strstr(rate.text, " T")
                                    ? kf_figure_bare_rate(side.peak, side.unit)
                                    : kf_figure_rate(side.peak.value, side.unit);
        kf_put_bar(&line, side.percent.value / 100, BAR_WIDTH);
        kf_buf_printf(&line, " %5s of %s (%s%s%s)", kf_figure_percent(side.percent).text,
                      peak_name(source), peak.text, side.peak_of ? ", " : "",
                      kf_text_or(side.peak_of, ""));
    }
    kf_page_field(out, side.label, kf_arena_printf(arena, "%-16s", rate.text), line.data);
    kf_buf_done(&line);
}

static void put_intensity(const struct kf_roofline *roofline, struct kf_arena *arena,
                          struct kf_output *out)
{
    if (!roofline->intensity.has)
        return;
    struct kf_buf line = {0};
    kf_buf_printf(&line, "%s over %s", kf_figure_amount(roofline->flops.value, "FLOP").text,
                  kf_figure_amount(roofline->bytes.value, "B").text);
    if (roofline->peak_tflops.has && roofline->peak_tbps.value > 0) {
        double ridge = roofline->peak_tflops.value / roofline->peak_tbps.value;
        kf_buf_printf(&line, "; the ridge is at %s", kf_figure_rounded(ridge, 3).text);
    }
    const char *intensity =
        kf_arena_printf(arena, "%s FLOP/byte", kf_figure_optional(roofline->intensity).text);
    kf_page_field(out, "Intensity", kf_arena_printf(arena, "%-16s", intensity), line.data);
    kf_buf_done(&line);
}

static void put_roofline(const struct kf_roofline *roofline, bool launch_bound,
                         struct kf_arena *arena, struct kf_output *out)
{
    put_side(arena,
             (struct side){"Compute", "FLOP/s", roofline->compute_unit, roofline->tflops,
                           roofline->compute_pct, roofline->peak_tflops},
             roofline->peak_source, out);
    put_side(arena,
             (struct side){"Memory", "B/s", NULL, roofline->tbps, roofline->memory_pct,
                           roofline->peak_tbps},
             roofline->peak_source, out);
    put_intensity(roofline, arena, out);
    if (launch_bound)
        kf_page_field(out, "Bottleneck", "launch",
                      "the host is the slower, so a loop of these calls leaves the GPU waiting");
    else
        kf_page_field(out, "Bottleneck", roofline->bottleneck,
                      roofline->bottleneck ? NULL : "not known");
}

static void set_launch(struct kf_arena *arena, const struct kf_trace_kernel *kernel,
                       struct kf_sheet *sheet)
{
    struct kf_opt_int shared = kernel->shared_memory_bytes;
    kf_sheet_set(sheet, "grid", KF_COLUMN_NUMBER,
                 kernel->grid.count ? dims_text(arena, &kernel->grid) : NULL);
    kf_sheet_set(sheet, "block", KF_COLUMN_NUMBER,
                 kernel->block.count ? dims_text(arena, &kernel->block) : NULL);
    kf_sheet_set_count(sheet, "regs", kernel->registers);
    kf_sheet_set(sheet, "shared", KF_COLUMN_NUMBER,
                 shared.has ? kf_figure_amount((double)shared.value, "B").text : NULL);
}

static void put_kernel_table(const struct kf_subject *subject, struct kf_output *out)
{
    const struct kf_trace_result *result = subject->result;
    bool wall = result->timer == KF_TIMER_WALL;
    double total = 0;
    KF_EACH (kernel, result->kernels)
        total += kernel->duration_us;
    struct kf_sheet *sheet = kf_sheet_new(out);
    KF_EACH (kernel, result->kernels) {
        struct kf_opt_float share = {total > 0, total > 0 ? 100 * kernel->duration_us / total : 0};
        kf_sheet_add_row(sheet, 0);
        kf_sheet_set(sheet, "share", KF_COLUMN_NUMBER, kf_figure_percent(share).text);
        kf_sheet_set(sheet, "time", KF_COLUMN_NUMBER, kf_figure_duration(kernel->duration_us).text);
        kf_sheet_set(sheet, "calls", KF_COLUMN_NUMBER,
                     kf_arena_printf(subject->arena, "%.6g", kernel->launches));
        set_launch(subject->arena, kernel, sheet);
        kf_sheet_set(sheet, "own", 0, kernel->own && !wall ? "yes" : NULL);
        kf_sheet_set(sheet, wall ? "operator" : "kernel", KF_COLUMN_SHRINKS,
                     kf_trace_short_name(subject->arena, kernel->name));
    }
    if (result->kernels.count)
        kf_page_gap(out);
    kf_sheet_finish(sheet, TABLE_INDENT);
}

static void page(const struct kf_subject *subject, struct kf_output *out)
{
    const struct kf_trace_result *result = subject->result;
    bool wall = result->timer == KF_TIMER_WALL;
    struct kf_roofline roofline = roofline_of(subject);
    put_request(subject, out);
    put_outputs(subject, out);
    put_work_field(subject, out);
    kf_job_page_origin(subject, out);
    kf_page_gap(out);
    put_time(subject, out);
    if (!kf_trace_is_wrong(result))
        put_roofline(&roofline, kf_trace_is_launch_bound(result), subject->arena, out);
    kf_baseline_page(subject, out);
    put_kernel_table(subject, out);
    if (result->counters) {
        kf_page_gap(out);
        kf_page_line(out, KF_TONE_STRONG, "Counters, from one more call");
        kf_profile_sections(subject->arena, result->counters, out);
    }
    if (wall || roofline.notes.count || subject->record->flags.count)
        kf_page_gap(out);
    kf_job_page_flags(subject->record, out);
    if (wall)
        kf_page_field(out, "Note", NULL, kf_trace_wall_note);
    KF_EACH (note, roofline.notes)
        kf_page_field(out, "Note", NULL, *note);
}

const struct kf_view kf_trace_view = {
    .kind = &kf_kind_trace,
    .members = members,
    .values = values,
    .cells = cells,
    .page = page,
};
