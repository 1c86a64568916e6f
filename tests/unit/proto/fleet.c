#include "hosts.h"

#include "proto/kinds/run.h"

static struct kf_resolution resolve(const struct kf_fleet *fleet, const char *text)
{
    return kf_fleet_resolve(&arena, fleet, &kf_kind_trace, on(text));
}

static const char *versions(const struct kf_fleet *fleet, const char *text)
{
    struct kf_strings found = {0};
    struct kf_resolution now = resolve(fleet, text);
    KF_EACH (each, now.envs)
        *KF_PUSH(&arena, &found) = each->env->pytorch_version;
    return kf_strings_join(&arena, &found, " ");
}

TEST(a_half_upgraded_target_has_two_environments)
{
    struct kf_fleet fleet = {0};
    add_host(&fleet, "n1", gpu("H100", "2.8.0"));
    add_host(&fleet, "n2", gpu("H100", "2.9.0"));
    add_offer(add_host(&fleet, "n3", gpu("H100", "2.8.0")), "next", gpu("H100", "2.11.0"));
    assert_string_equal(versions(&fleet, "hopper"), "2.8.0 2.9.0");
    assert_string_equal(versions(&fleet, "n2"), "2.9.0");
    assert_string_equal(versions(&fleet, "stack=next"), "2.11.0");
    assert_string_equal(versions(&fleet, "pytorch=2"), "2.8.0 2.9.0 2.11.0");
    assert_string_equal(versions(&fleet, "gpu=1"), "");
}

TEST(offline_hosts_count_only_when_no_online_one_will_do)
{
    struct kf_fleet fleet = {0};
    add_host(&fleet, "n1", gpu("H100", "2.8.0"))->online = false;
    assert_string_equal(versions(&fleet, NULL), "2.8.0");
    add_host(&fleet, "n2", gpu("H100", "2.9.0"));
    assert_string_equal(versions(&fleet, NULL), "2.9.0");
    assert_string_equal(versions(&fleet, "n1"), "2.8.0");
}

TEST(it_is_pending_while_a_host_may_yet_change_the_answer)
{
    struct kf_fleet fleet = {0};
    add_host(&fleet, "n1", gpu("H100", "2.8.0"));
    struct kf_host *host = add_host(&fleet, "n2", gpu("H100", "2.9.0"));
    host->unconfirmed = true;
    assert_true(resolve(&fleet, NULL).pending);
    assert_false(resolve(&fleet, "n1").pending);
    host->unconfirmed = false;
    add_offer(host, "next", (struct kf_env){0})->probing = true;
    assert_false(resolve(&fleet, NULL).pending);
    assert_true(resolve(&fleet, "pytorch=2.11").pending);
    host->overdue = true;
    assert_false(resolve(&fleet, "stack=next").pending);
    assert_null(resolve(&fleet, "stack=next").problem);
}

TEST(a_kind_without_pytorch_follows_its_stacks_version)
{
    struct kf_fleet fleet = {0};
    struct kf_host *host = add_host(&fleet, "n1", gpu("H100", "2.8.0"));
    struct kf_offer *offer = add_offer(host, "main", (struct kf_env){.device = "H100"});
    offer->kind = kf_kind_run.name;
    offer->method = kf_kind_run.method;
    assert_true(kf_offer_serves(host, offer, &kf_kind_run, on("pytorch=2.8")));
    assert_false(kf_offer_serves(host, offer, &kf_kind_run, on("pytorch=2.9")));
}

TEST(it_says_why_no_host_will_do)
{
    struct kf_fleet fleet = {0};
    assert_null(resolve(&fleet, NULL).problem);
    struct kf_host *host = add_host(&fleet, "n1", gpu("H100", "2.8.0"));
    struct kf_offer *offer = host->state->offers.items;
    assert_contains(resolve(&fleet, "pytorch=3").problem, "stack main: H100 (sm_90), PyTorch 2.8");
    assert_contains(kf_fleet_resolve(&arena, &fleet, &kf_kind_run, on("n1")).problem,
                    "no host of n1 can run run jobs");
    offer->method = 99;
    assert_contains(resolve(&fleet, NULL).problem, "n1 knows method 99 of trace");
    offer->problem = "PyTorch is not installed";
    assert_string_equal(resolve(&fleet, NULL).problem, "PyTorch is not installed");
    host->unfit = "it has an A100";
    assert_string_equal(resolve(&fleet, NULL).problem, "n1: it has an A100");
}

TEST(unknown_names_and_a_missing_choice_are_refused)
{
    struct kf_fleet fleet = {.targets = kf_strings_split(&arena, "hopper,blackwell", ',')};
    add_host(&fleet, "n1", gpu("H100", "2.8.0"));
    assert_ok(kf_fleet_check_selector(&fleet, on("blackwell"), &err));
    assert_ok(kf_fleet_check_selector(&fleet, on("host=n1,target=hopper"), &err));
    assert_fails(kf_fleet_check_selector(&fleet, on("hoper"), &err), "did you mean 'hopper'");
    assert_fails(kf_fleet_check_selector(&fleet, on("target=n1"), &err), "no target 'n1'");
    assert_fails(kf_fleet_check_selector(&fleet, on(NULL), &err), "are hopper, blackwell");
    fleet.targets.count = 1;
    assert_ok(kf_fleet_check_selector(&fleet, on(NULL), &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT(a_half_upgraded_target_has_two_environments),
        UNIT(offline_hosts_count_only_when_no_online_one_will_do),
        UNIT(it_is_pending_while_a_host_may_yet_change_the_answer),
        UNIT(a_kind_without_pytorch_follows_its_stacks_version),
        UNIT(it_says_why_no_host_will_do),
        UNIT(unknown_names_and_a_missing_choice_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
