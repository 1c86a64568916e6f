/* A store in a scratch folder, and traces to put in it. */
#pragma once

#include "folder.h"
#include "hosts.h"

#include "coordinator/store/batches.h"
#include "coordinator/store/results.h"
#include "proto/codec/pack.h"

#define H100 gpu("NVIDIA H100 80GB HBM3", "2.8.0")

static struct kf_store *store;

static inline void close_store(void)
{
    kf_store_close(store);
    store = NULL;
}

static inline int open_store(bool writer)
{
    close_store();
    return kf_store_open(scratch_path(KF_STORE_FILE), writer, &store, &err);
}

static inline int store_setup(void **state)
{
    (void)state;
    return open_store(true);
}

static inline int store_teardown(void **state)
{
    close_store();
    return folder_teardown(state);
}

#define STORE_UNIT(name) cmocka_unit_test_setup_teardown(name, store_setup, store_teardown)

static inline const struct kf_trace_request *request_of(int64_t size)
{
    struct kf_trace_request *request = KF_NEW(&arena, struct kf_trace_request);
    request->expression = "A+A";
    struct kf_trace_input *input = KF_PUSH(&arena, &request->inputs);
    *input = (struct kf_trace_input){.name = "A", .dtype = "float16"};
    *KF_PUSH(&arena, &input->shape) = size;
    return request;
}

static inline struct kf_item item_of(int64_t size)
{
    return (struct kf_item){.kind = "trace",
                            .request = kf_pack(&arena, &kf_trace_request_table, request_of(size))};
}

/* The duration tells one result from another. */
static inline struct kf_record record_of(int64_t size, struct kf_env env, double duration_us)
{
    struct kf_trace_result result = {.duration_us = duration_us};
    return (struct kf_record){.kind = "trace",
                              .target = "hopper",
                              .host = "n1",
                              .stack = "main",
                              .gpu_id = "GPU-1",
                              .measured_at = KF_SOME_INT(1000),
                              .env = kf_arena_copy(&arena, &env, sizeof env),
                              .request = item_of(size).request,
                              .result = kf_pack(&arena, &kf_trace_result_table, &result),
                              .method = kf_kind_trace.method};
}

static inline int64_t file_record(struct kf_record record)
{
    void *request;
    assert_ok(kf_request_unpack(&arena, &kf_kind_trace, record.request, &request, &err));
    struct kf_new_result result = {.record = &record,
                                   .key = kf_request_key(&kf_kind_trace, request),
                                   .env = kf_store_add_env(store, record.env),
                                   .servable = kf_status_is_answer(record.status),
                                   .cacheable = true,
                                   .summary = kf_kind_trace.summarize(&arena, request)};
    int64_t id = kf_store_add_result(store, &result);
    assert_ok(kf_store_check(store, &err));
    return id;
}

/* On a fleet of one host, which has `env`. */
static inline struct kf_lookup_reply look_up(int64_t size, struct kf_env env, const char *selector)
{
    struct kf_fleet fleet = {0};
    add_host(&fleet, "n1", env);
    struct kf_item item = item_of(size);
    item.on = selector;
    struct kf_lookup_reply reply;
    assert_ok(kf_store_lookup(store, &arena, &fleet, &(struct kf_lookup){.items = {&item, 1, 0}},
                              &reply, &err));
    assert_int_equal(reply.hits + reply.missed, 1);
    return reply;
}

/* The duration that is served, or 0 for a miss. */
static inline int served(int64_t size, struct kf_env env, const char *selector)
{
    struct kf_lookup_reply reply = look_up(size, env, selector);
    void *result;
    if (!reply.records.count)
        return 0;
    assert_ok(kf_result_unpack(&arena, &kf_kind_trace, reply.records.items->result, &result, &err));
    return (int)kf_kind_trace.headline(result);
}

/* A finished batch of one job, which has that result. Gives the batch's row. */
static inline int64_t file_batch(const char *name, int64_t submitted_at, int64_t result)
{
    struct kf_batch_info info = {name, NULL, "ann", submitted_at, 1, 1, 1, .done = 1};
    struct kf_job_row job = {.batch = kf_store_save_batch(store, 0, &info), .item = item_of(8)};
    kf_store_add_job(store, &job, &(struct kf_ending){.seq = 1, .result = result});
    return job.batch;
}

static inline struct kf_page query(struct kf_query question)
{
    struct kf_page page;
    assert_ok(kf_store_query(store, &arena, &question, &page, &err));
    return page;
}
