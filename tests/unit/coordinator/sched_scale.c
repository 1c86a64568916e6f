/* Sizes at which work that grew with the square would never end. */
#include "scheduling.h"

enum { MANY = 50000, HOSTS = 250, SLOTS = 8 };

static void finish_all(enum kf_status status)
{
    settle();
    for (size_t i = 0; i < asked[KF_DO_ASSIGN].count; i++)
        finish(nth(KF_DO_ASSIGN, (ptrdiff_t)i), status, 1000);
}

TEST(equal_jobs_share_one_execution)
{
    add_host("a", SLOTS, 0);
    add_jobs(batch_of("ann", false), MANY, 7, NULL);
    finish_all(KF_STATUS_OK);
    assert_int_equal(asked[KF_DO_ASSIGN].count, 1);
    assert_int_equal(asked[KF_DO_RECHECK].count, MANY - 1);
}

TEST(equal_jobs_do_not_share_a_failure_nor_queue_up_for_it)
{
    add_host("a", SLOTS, 0);
    add_jobs(batch_of("ann", false), MANY, 7, NULL);
    settle();
    finish(nth(KF_DO_ASSIGN, 0), KF_STATUS_ERROR, 1000);
    assert_int_equal(asked[KF_DO_ASSIGN].count, 1 + SLOTS);
    finish_all(KF_STATUS_ERROR);
    assert_int_equal(asked[KF_DO_END].count, MANY);
}

TEST(a_cancel_goes_in_slices_and_finds_the_one_job_that_is_still_wanted)
{
    add_host("a", 1, 0);
    struct kf_sched_batch *batch = batch_of("ann", false);
    add_jobs(batch, MANY, 7, NULL);
    settle();
    add_jobs(batch_of("bob", false), 1, 7, NULL);
    kf_sched_cancel(sched, batch);
    for (size_t ended = 100; ended <= MANY; ended += 100) {
        assert_true(kf_sched_work(sched, 100));
        drain();
        assert_int_equal(asked[KF_DO_END].count, ended);
    }
    assert_int_equal(asked[KF_DO_FORGET].count, 0);
    finish(nth(KF_DO_ASSIGN, 0), KF_STATUS_OK, 10);
    assert_int_equal(nth(KF_DO_END, MANY).job.id, MANY + 1);
    assert_int_equal(asked[KF_DO_ASSIGN].count, 1);
}

TEST(one_batch_may_name_every_gpu_of_a_fleet)
{
    static const char *selectors[HOSTS * SLOTS];
    for (int i = 0; i < HOSTS * SLOTS; i++) {
        if (i % SLOTS == 0)
            add_host(kf_arena_printf(&arena, "h%d", i / SLOTS), SLOTS, 0);
        selectors[i] = kf_arena_printf(&arena, "h%d,gpu=%d", i / SLOTS, i % SLOTS);
    }
    struct kf_sched_batch *batch = batch_of("ann", false);
    for (size_t i = 0; i < MANY; i++)
        add_jobs(batch, 1, 0, selectors[i % KF_COUNT(selectors)]);
    finish_all(KF_STATUS_OK);
    assert_int_equal(asked[KF_DO_END].count, MANY);
    KF_EACH (assigned, asked[KF_DO_ASSIGN]) {
        size_t place = (size_t)(assigned->job.id - 1) % KF_COUNT(selectors);
        assert_ptr_equal(assigned->host, kf_sched_fleet(sched)->hosts.items[place / SLOTS]);
        assert_ptr_equal(assigned->job.slot, assigned->host->slots.items[place % SLOTS]);
    }
}

TEST(one_batch_may_hold_a_workspace_for_every_other_job)
{
    for (int i = 0; i < HOSTS; i++)
        add_host(kf_arena_printf(&arena, "h%d", i), SLOTS, 0);
    struct kf_sched_batch *batch = batch_of("ann", false);
    for (int i = 0; i < MANY; i++)
        add_own_jobs(batch, 1, 1 + i % (MANY / 2));
    finish_all(KF_STATUS_OK);
    assert_int_equal(asked[KF_DO_END].count, MANY);
    assert_int_equal(nth(KF_DO_ASSIGN, 1).job.id, 1 + MANY / 2);
}

TEST(rechecks_go_on_while_the_fleet_keeps_changing)
{
    struct kf_sched_host *host = add_host("a", 1, 0), *restless = add_host("b", 1, 0);
    add_jobs(batch_of("ann", false), 100, 0, "a");
    kf_sched_set_state(sched, host, state_of(1, "H200"));
    for (int i = 0; i < 10; i++) {
        kf_sched_advance(sched, now_ms += 100);
        kf_sched_set_state(sched, restless, state_of(1, "H100"));
        kf_sched_work(sched, 10);
        drain();
    }
    assert_int_equal(asked[KF_DO_RECHECK].count, 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCHED_UNIT(equal_jobs_share_one_execution),
        SCHED_UNIT(equal_jobs_do_not_share_a_failure_nor_queue_up_for_it),
        SCHED_UNIT(a_cancel_goes_in_slices_and_finds_the_one_job_that_is_still_wanted),
        SCHED_UNIT(one_batch_may_name_every_gpu_of_a_fleet),
        SCHED_UNIT(one_batch_may_hold_a_workspace_for_every_other_job),
        SCHED_UNIT(rechecks_go_on_while_the_fleet_keeps_changing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
