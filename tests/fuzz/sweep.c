/* A sweep file, down to its requests. */
#include "planning.h"

static void fuzz(struct kf_bytes input)
{
    static const struct kf_planner *const planners[] = {&kf_trace_planner, &kf_ck_planner, NULL};
    const char *text;
    struct kf_plan *plan;
    if (accepted(kf_text_decode(&arena, "input", input, &text, &err)) && !may_name_a_file(text) &&
        accepted(
            kf_plan_from_file(&arena, planners, as_file(input), &(struct kf_args){0}, &plan, &err)))
        check_plan(plan);
}
