/* This machine's GPUs. All that differs between makers is in a kf_vendor. */
#pragma once

#include "proto/env.h"

#define KF_MAX_GPUS 64

struct kf_gpu {
    const struct kf_vendor *vendor;
    void *handle;    /* the vendor's */
    int64_t index;   /* as the vendor's own tools count */
    int64_t ordinal; /* as its mask counts, which leaves out those that cannot be opened */
    const char *id, *name, *arch;
    const char *parent_id;   /* of the card, if this is a MIG instance */
    int64_t instance;        /* its number on that card */
    const char *pci_address; /* set if a worker must prove by this, not the id, that it has it */
    const char *pin;         /* what its mask calls it, if not its id */
    const char *device_file; /* an AMD GPU's render node */
    struct kf_opt_int units; /* CUs, which tell a partition from the whole */
    char driver[96];
    struct kf_opt_int power_limit_w;
    bool lost;    /* the driver no longer reaches it */
    bool visible; /* to the agent, by the variables that it inherited */
    bool enabled; /* visible, and not left out by the inventory */
    bool apart;   /* it proved unlike the others of its model, so it is probed by itself */
};
/* Why GPUs that seem to be there cannot be used. */
struct kf_trouble {
    const char *found, *fix;
};

#define KF_VENDORS 2
struct kf_gpus {
    KF_LIST(struct kf_gpu);
    struct kf_trouble troubles[KF_VENDORS]; /* in the order of kf_vendors */
    struct kf_strings inherited;            /* the variables of a fleet's agent */
    bool unwanted;                          /* the inventory asks for none */
};

struct kf_vendor {
    const char *name;
    const char *backend; /* as in kf_env */
    unsigned pci_vendor;
    const char *mask; /* the variable that picks among its GPUs, by index or id */
    /* The first of these that is set then picks, by position, among what the mask left. */
    const char *inner_masks[4];
    struct kf_trouble (*discover)(struct kf_arena *arena, struct kf_gpus *gpus);
    /* Reads driver, power_limit_w and lost again. */
    void (*refresh)(struct kf_gpu *gpu);
    /* How many processes have a compute context on it. */
    size_t (*count_processes)(const struct kf_gpu *gpu);
    /* Adds what tells this driver and these cards from others, in microseconds and no library. */
    void (*identify)(struct kf_arena *arena, struct kf_strings *facts);
};
extern const struct kf_vendor kf_vendor_nvidia, kf_vendor_amd;
extern const struct kf_vendor *const kf_vendors[]; /* NULL-terminated */

struct kf_gpus kf_gpus_discover(struct kf_arena *arena);
/* For variables that leave a job no GPU: why the CPU must not serve it instead. NULL if the host
 * has no GPU, or the CPU was asked for. */
const char *kf_gpus_cpu_refusal(struct kf_arena *arena, const struct kf_gpus *gpus,
                                const struct kf_strings *variables);
/* Such as 2, or 2.0 for a MIG instance. */
const char *kf_gpu_slot_name(struct kf_arena *arena, const struct kf_gpu *gpu);
/* Whether a process with these variables would see it. */
bool kf_gpu_is_visible(const struct kf_gpus *gpus, const struct kf_gpu *gpu,
                       const struct kf_strings *variables);
/* Sets the masks that leave a process only this GPU, or none if it is NULL. */
void kf_gpu_pin(struct kf_arena *arena, const struct kf_gpu *gpu, struct kf_strings *variables);
/* True if its driver or power limit has changed. */
bool kf_gpu_refresh(struct kf_gpu *gpu);
/* Whether NVIDIA's driver keeps its counters from a process, by the text of
 * /proc/driver/nvidia/params and /proc/self/status. Either may be NULL. */
bool kf_counters_restricted(const char *driver_version, const char *driver_params,
                            const char *process_status);

const char *kf_cpu_name(struct kf_arena *arena);
/* How many this process may use. */
int64_t kf_cpu_count(void);
/* What is known of a device without any tool. NULL is the CPU. */
struct kf_env kf_device_env(struct kf_arena *arena, const struct kf_gpu *gpu);
