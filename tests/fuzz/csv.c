/* A file of points or of shapes, in any encoding. */
#include "planning.h"

static void plan_with(const struct kf_planner *planner, const char *line, const char *path)
{
    struct kf_strings words = kf_strings_split(&arena, line, ' ');
    *KF_PUSH(&arena, &words) = path;
    struct kf_plan *plan;
    if (accepted(plan_words(planner, &words, &plan)))
        check_plan(plan);
}

static void fuzz(struct kf_bytes input)
{
    const char *path = as_file(input);
    plan_with(&kf_trace_planner, "X*scale --shape X=N,K --points", path);
    plan_with(&kf_ck_planner, "--points", path);
}
