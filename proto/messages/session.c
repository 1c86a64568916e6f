#include "proto/messages/session.h"

static const struct kf_field kf_hello_fields[] = {
    {KF_FIELD(kf_hello, version), .flags = KF_REQUIRED},
    {KF_FIELD(kf_hello, name)},
    {KF_FIELD(kf_hello, target)},
    {KF_FIELD(kf_hello, boot), .flags = KF_REQUIRED},
    {KF_FIELD(kf_hello, session), .flags = KF_REQUIRED},
    {KF_FIELD(kf_hello, held)},
    {KF_FIELD(kf_hello, ends_in_ms)},
    {KF_FIELD(kf_hello, executable)},
};
KF_TABLE(kf_hello);

static const struct kf_field kf_welcome_fields[] = {
    {KF_FIELD(kf_welcome, version), .flags = KF_REQUIRED},
    {KF_FIELD(kf_welcome, boot)},
    {KF_FIELD(kf_welcome, session)},
    {KF_FIELD(kf_welcome, name), .flags = KF_REQUIRED},
    {KF_FIELD(kf_welcome, target), .flags = KF_REQUIRED},
    {KF_FIELD_LIST(kf_welcome, stacks, kf_stack)},
    {KF_FIELD(kf_welcome, all_gpus)},
    {KF_FIELD(kf_welcome, gpus)},
    {KF_FIELD(kf_welcome, heartbeat_ms), .flags = KF_REQUIRED},
};
KF_TABLE(kf_welcome);

static const struct kf_field kf_assignment_fields[] = {
    {KF_FIELD(kf_assignment, token), .flags = KF_REQUIRED},
    {KF_FIELD(kf_assignment, key)},
    {KF_FIELD(kf_assignment, env)},
    {KF_FIELD(kf_assignment, kind), .flags = KF_REQUIRED},
    {KF_FIELD(kf_assignment, request)},
    {KF_FIELD(kf_assignment, slot), .flags = KF_REQUIRED},
    {KF_FIELD(kf_assignment, stack), .flags = KF_REQUIRED},
    {KF_FIELD(kf_assignment, timeout_s)},
    {KF_FIELD(kf_assignment, urgent)},
    {KF_FIELD(kf_assignment, share)},
    {KF_FIELD(kf_assignment, variables)},
    {KF_FIELD(kf_assignment, inherits)},
};
KF_TABLE(kf_assignment);

static const struct kf_field kf_stack_check_fields[] = {
    {KF_FIELD(kf_stack_check, id)},
    {KF_FIELD_STRUCT(kf_stack_check, stack, kf_stack), .flags = KF_REQUIRED},
    {KF_FIELD(kf_stack_check, kinds)},
};
static KF_TABLE(kf_stack_check);

static const struct kf_field kf_orders_fields[] = {
    {KF_FIELD(kf_orders, boot)},
    {KF_FIELD(kf_orders, session)},
    {KF_FIELD(kf_orders, seq)},
    {KF_FIELD(kf_orders, forget)},
    {KF_FIELD(kf_orders, recall)},
    {KF_FIELD_LIST(kf_orders, assign, kf_assignment)},
    {KF_FIELD_LIST(kf_orders, checks, kf_stack_check)},
};
KF_TABLE(kf_orders);

static const struct kf_field kf_report_fields[] = {
    {KF_FIELD(kf_report, token), .flags = KF_REQUIRED},
    {KF_FIELD(kf_report, key)},
    {KF_FIELD(kf_report, env)},
    {KF_FIELD_ENUM(kf_report, status, kf_status_names)},
    {KF_FIELD(kf_report, error)},
    {KF_FIELD(kf_report, bad_input)},
    {KF_FIELD(kf_report, interrupted)},
    {KF_FIELD(kf_report, disturbed)},
    {KF_FIELD(kf_report, flags)},
    {KF_FIELD(kf_report, stack)},
    {KF_FIELD(kf_report, gpu_id)},
    {KF_FIELD(kf_report, clock_mhz)},
    {KF_FIELD(kf_report, elapsed_ms)},
    {KF_FIELD(kf_report, result)},
    {KF_FIELD(kf_report, output)},
    {KF_FIELD(kf_report, groupable)},
};
KF_TABLE(kf_report);

static const struct kf_field kf_update_fields[] = {
    {KF_FIELD(kf_update, boot)},
    {KF_FIELD(kf_update, session)},
    {KF_FIELD(kf_update, seq)},
    {KF_FIELD_OPTIONAL(kf_update, state, kf_host_state)},
    {KF_FIELD(kf_update, started)},
    {KF_FIELD(kf_update, returned)},
    {KF_FIELD_LIST(kf_update, reports, kf_report)},
    {KF_FIELD(kf_update, checked)},
    {KF_FIELD(kf_update, heartbeat)},
    {KF_FIELD(kf_update, leaving)},
};
KF_TABLE(kf_update);

static const struct kf_field kf_reset_fields[] = {
    {KF_FIELD(kf_reset, boot)},
    {KF_FIELD(kf_reset, session)},
};
KF_TABLE(kf_reset);
