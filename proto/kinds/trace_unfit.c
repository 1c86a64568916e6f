#include "proto/kinds/trace_unfit.h"

#include "common/text.h"
#include "proto/dtype.h"
#include "proto/kinds/amd_unfit.h"

static bool is_of_class(const char *dtype, enum kf_dtype_class class)
{
    const struct kf_dtype *found = kf_dtype_find(dtype);
    return found && found->class == class;
}

/* An input of single bytes is nearly always a quantised weight. */
static bool has_wide_integers_without_range(const struct kf_trace_request *request)
{
    KF_EACH (input, request->inputs)
        if (is_of_class(input->dtype, KF_DTYPE_INT) && !input->low.has &&
            kf_dtype_find(input->dtype)->bytes > 1)
            return true;
    return false;
}

/* That release counted the distinct values of indices, but not of classes. */
static bool has_index_of_two_values(const struct kf_aten_call *call)
{
    if (strstr(call->name, "nll_loss") || strstr(call->name, "bincount"))
        return true;
    KF_EACH (arg, call->args)
        KF_EACH (tensor, arg->tensors)
            if (tensor->distinct.has && tensor->distinct.value <= 2 &&
                is_of_class(tensor->dtype, KF_DTYPE_INT))
                return true;
    return false;
}

static bool had_indices_of_0_and_1(const struct kf_trace_request *request,
                                   const struct kf_trace_result *result)
{
    if (!has_wide_integers_without_range(request))
        return false;
    KF_EACH (call, result->calls)
        if (has_index_of_two_values(call))
            return true;
    /* Where the calls are not known, such an input may well have been an index. */
    return result->calls_incomplete;
}

/* Recording the aten calls turned such a function eager for good. A user's own was not recorded. */
static bool compiles_a_function(const struct kf_trace_request *request)
{
    bool found = strstr(request->expression, "torch.compile(");
    KF_EACH (let, request->lets)
        found = found || strstr(let->expression, "torch.compile(");
    return found && kf_hash_is_zero(request->workspace);
}

/* What was sent with the request is in its key, and is named by a relative path. */
static bool reads_elsewhere(const char *text, bool own)
{
    static const char *const readers[] = {"load(",      "open(",       "from_file(",    "fromfile(",
                                          "load_file(", "__import__(", "import_module("};
    bool reads = false;
    for (size_t i = 0; i < KF_COUNT(readers); i++)
        reads = reads || strstr(text, readers[i]);
    return reads && (!own || strstr(text, "'/") || strstr(text, "\"/"));
}

static bool reads_unwatched_files(const struct kf_trace_request *request)
{
    bool own = !kf_hash_is_zero(request->workspace);
    bool found = reads_elsewhere(request->expression, own);
    KF_EACH (let, request->lets)
        found = found || reads_elsewhere(let->expression, own);
    return found;
}

const char *kf_trace_unfit(const void *any_request, const void *any_result,
                           const struct kf_env *env)
{
    const struct kf_trace_request *request = any_request;
    const struct kf_trace_result *result = any_result;
    if (result->baseline && !result->baseline->checked_runs.has)
        return "its verdict was given without checking the outputs of the timed runs";
    if (result->span_us.has) /* The other faults are those of 0.1.0, which did not measure it. */
        return NULL;
    if (had_indices_of_0_and_1(request, result))
        return "its indices were all 0 or 1";
    if (compiles_a_function(request))
        return "what it passed to torch.compile was timed uncompiled";
    if (reads_unwatched_files(request))
        return "a file that it read may have changed";
    return kf_amd_unfit_trace(request, result, env);
}
