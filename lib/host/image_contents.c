#include "lib/host/image_contents.h"

#include "common/text.h"
#include "lib/host/programs.h"
#include "lib/host/python.h"
#include "lib/host/variables.h"

#include <unistd.h>

static const struct kf_field kf_compilers_fields[] = {
    {KF_FIELD(kf_compilers, nvcc)},     {KF_FIELD(kf_compilers, cuobjdump)},
    {KF_FIELD(kf_compilers, nvdisasm)}, {KF_FIELD(kf_compilers, hipcc)},
    {KF_FIELD(kf_compilers, clang)},    {KF_FIELD(kf_compilers, rocm)},
};
static KF_TABLE(kf_compilers);

static const struct kf_field kf_image_contents_fields[] = {
    {KF_FIELD(kf_image_contents, python)},
    {KF_FIELD(kf_image_contents, variables)},
    {KF_FIELD(kf_image_contents, ncu)},
    {KF_FIELD(kf_image_contents, rocprofv3)},
    {KF_FIELD(kf_image_contents, rocm_version)},
    {KF_FIELD_STRUCT(kf_image_contents, cuda, kf_compilers)},
    {KF_FIELD_STRUCT(kf_image_contents, amd, kf_compilers)},
};
KF_TABLE(kf_image_contents);

struct kf_image_contents kf_image_survey(struct kf_arena *arena, const struct kf_stack *stack)
{
    struct kf_stack chosen = {.variables = kf_variables_allowed(arena, environ)};
    const struct kf_strings *variables = &chosen.variables;
    struct kf_strings watch = {0};
    /* A named one that is missing is kept, so that the probe says what is wrong with it. */
    if (kf_python_choose(arena, "/proc/none", stack->python, &chosen, NULL) < 0)
        chosen.python = stack->python;
    return (struct kf_image_contents){
        .python = chosen.python,
        .variables = chosen.variables,
        .ncu = kf_tool_find(arena, "ncu", &stack->tools, variables, &watch),
        .rocprofv3 = kf_tool_find(arena, "rocprofv3", &stack->tools, variables, &watch),
        .rocm_version = kf_rocm_version(arena, variables, &watch),
        .cuda = kf_cuda_compilers(arena, &stack->tools, variables, &watch),
        .amd = kf_amd_compilers(arena, &stack->tools, variables, &watch)};
}
