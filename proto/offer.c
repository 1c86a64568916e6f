#include "proto/offer.h"

static const struct kf_field kf_stack_fields[] = {
    {KF_FIELD(kf_stack, name), .flags = KF_REQUIRED | KF_UNKEYED},
    {KF_FIELD(kf_stack, python)},
    {KF_FIELD(kf_stack, variables)},
    {KF_FIELD_LIST(kf_stack, tools, kf_pair)},
    {KF_FIELD(kf_stack, callers)},
    {KF_FIELD(kf_stack, view)},
    {KF_FIELD(kf_stack, image)},
    {KF_FIELD(kf_stack, runtime)},
    {KF_FIELD(kf_stack, mounts)},
};
KF_TABLE(kf_stack);

const char *const kf_block_kind_names[] = {
    "other", "foreign_process", "other_agent",   "cpu_timing", "lingering_process", "spool_full",
    "lock",  "gpu_lost",        "gpu_not_ready", "disk",       "job_alone",         NULL};

static const struct kf_field kf_slot_info_fields[] = {
    {KF_FIELD(kf_slot_info, name), .flags = KF_REQUIRED},
    {KF_FIELD(kf_slot_info, gpu_id)},
    {KF_FIELD(kf_slot_info, device)},
    {KF_FIELD(kf_slot_info, blocked)},
    {KF_FIELD(kf_slot_info, shareable)},
    {KF_FIELD_ENUM(kf_slot_info, block_kind, kf_block_kind_names)},
};
static KF_TABLE(kf_slot_info);

static const struct kf_field kf_offer_fields[] = {
    {KF_FIELD(kf_offer, stack), .flags = KF_REQUIRED},
    {KF_FIELD(kf_offer, kind), .flags = KF_REQUIRED},
    {KF_FIELD(kf_offer, method)},
    {KF_FIELD(kf_offer, probing)},
    {KF_FIELD(kf_offer, problem)},
    {KF_FIELD_STRUCT(kf_offer, env, kf_env)},
    {KF_FIELD(kf_offer, slots)},
    {KF_FIELD(kf_offer, basis)},
    {KF_FIELD(kf_offer, fingerprint)},
    {KF_FIELD(kf_offer, watch)},
    {KF_FIELD(kf_offer, release)},
};
static KF_TABLE(kf_offer);

static const struct kf_field kf_host_state_fields[] = {
    {KF_FIELD_LIST(kf_host_state, slots, kf_slot_info)},
    {KF_FIELD_LIST(kf_host_state, offers, kf_offer)},
    {KF_FIELD(kf_host_state, first_stack)},
    {KF_FIELD(kf_host_state, problem)},
};
KF_TABLE(kf_host_state);

int kf_host_state_prepare(struct kf_host_state *state, struct kf_error *err)
{
    if (state->slots.count > KF_MAX_SLOTS)
        return kf_fail(err, -E2BIG, "more slots than the limit of %d", KF_MAX_SLOTS);
    KF_EACH (offer, state->offers) {
        KF_EACH (slot, offer->slots)
            if (*slot < 0 || (size_t)*slot >= state->slots.count)
                return kf_fail(err, -EINVAL, "an offer names a slot that is not there");
        offer->env_hash = kf_env_hash(&offer->env);
    }
    return 0;
}
