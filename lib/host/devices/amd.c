/* AMD GPUs and their partitions, from the topology that the kernel's KFD driver shows. */
#include "common/file.h"
#include "common/glob.h"
#include "common/process.h"
#include "common/text.h"
#include "lib/host/devices/gpus.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

#define KFD "/sys/class/kfd/kfd"

struct node {
    const char *properties;
    const char *kfd_id; /* by which processes' queues name it */
    const char *card;   /* its folder in sysfs */
};

static const struct {
    uint64_t device_id;
    const char *name;
} models[] = {
    {0x738c, "MI100"},     {0x738e, "MI100"},        {0x740f, "MI210"},     {0x7410, "MI210 VF"},
    {0x7408, "MI250X"},    {0x740c, "MI250X/MI250"}, {0x74a0, "MI300A"},    {0x74a1, "MI300X"},
    {0x74b5, "MI300X VF"}, {0x74a9, "MI300X HF"},    {0x74bd, "MI300X HF"}, {0x74a2, "MI308X"},
    {0x74b6, "MI308X"},    {0x74a8, "MI308X HF"},    {0x74bc, "MI308X HF"}, {0x74a5, "MI325X"},
    {0x74b9, "MI325X VF"}, {0x75a0, "MI350X"},       {0x75b0, "MI350X VF"}, {0x75a3, "MI355X"},
    {0x75b3, "MI355X VF"},
};

/* 0 if it is absent. */
static uint64_t property(const char *text, const char *name)
{
    size_t length = strlen(name);
    for (const char *line = text; line; line = strchr(line, '\n'), line += line != NULL)
        if (strncmp(line, name, length) == 0 && line[length] == ' ')
            return strtoull(line + length, NULL, 10);
    return 0;
}

static int by_number(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

static struct kf_strings matches(struct kf_arena *arena, const char *pattern)
{
    struct kf_strings paths = kf_glob(arena, pattern, GLOB_NOSORT);
    if (paths.count)
        qsort(paths.items, paths.count, sizeof *paths.items, by_number);
    return paths;
}

static const char *read_in(struct kf_arena *arena, const char *folder, const char *name)
{
    return kf_file_read_small(arena, kf_arena_printf(arena, "%s/%s", folder, name));
}

/* The driver in the kernel's own tree has no version but the kernel's. */
static const char *driver_version(struct kf_arena *arena)
{
    struct utsname system = {0};
    const char *version = kf_file_read_small(arena, "/sys/module/amdgpu/version");
    if (version || uname(&system) < 0)
        return kf_text_or(version, "");
    return kf_arena_printf(arena, "Linux %s", system.release);
}

static void refresh(struct kf_gpu *gpu)
{
    const struct node *node = gpu->handle;
    struct kf_arena arena = {0};
    struct kf_strings caps =
        matches(&arena, kf_arena_printf(&arena, "%s/hwmon/hwmon*/power1_cap", node->card));
    int64_t microwatts;
    if (caps.count &&
        kf_parse_int(kf_text_or(kf_file_read_small(&arena, caps.items[0]), ""), &microwatts) &&
        microwatts > 0)
        gpu->power_limit_w = KF_SOME_INT(microwatts / 1000000);
    /* Partitioning a GPU anew changes what its nodes are, and what an index means. */
    const char *now = kf_text_or(kf_file_read_small(&arena, node->properties), "");
    uint64_t per_unit = property(now, "simd_per_cu");
    gpu->lost = !per_unit || (int64_t)(property(now, "simd_count") / per_unit) != gpu->units.value;
    snprintf(gpu->driver, sizeof gpu->driver, "%s", driver_version(&arena));
    kf_arena_done(&arena);
}

static const char *run_smi(struct kf_arena *arena)
{
    enum { LIMIT_MS = 10000 };
    struct kf_spawn spawn = {.argv = (char *[]){"amd-smi", "static", "--json", NULL}};
    struct kf_bytes output = {"", 0};
    /* What it printed counts even if it then fails. Any other error means that it did not start. */
    int rc = kf_spawn_and_read(arena, &spawn, LIMIT_MS, &output, NULL);
    spawn.path = "/opt/rocm/bin/amd-smi";
    if (rc < 0 && rc != -EIO && rc != -ETIMEDOUT)
        kf_spawn_and_read(arena, &spawn, LIMIT_MS, &output, NULL);
    return output.data;
}

/* Any value, and any group of values, can be "N/A". */
static const char *fact(const json_t *gpu, const char *group, const char *name)
{
    const char *text = json_string_value(json_object_get(json_object_get(gpu, group), name));
    return text && *text && strcmp(text, "N/A") != 0 ? text : NULL;
}

static const char *best_name(const json_t *gpu)
{
    const char *market = fact(gpu, "asic", "market_name");
    bool generic = !market || !strpbrk(market, "0123456789") || kf_text_starts(market, "0x");
    return generic ? fact(gpu, "board", "product_name") : market;
}

/* Asks by PCI device id, since amd-smi numbers GPUs in its own way. NULL if it does not say. */
static const char *name_from_smi(struct kf_arena *arena, const char **smi_output,
                                 uint64_t device_id)
{
    if (!*smi_output)
        *smi_output = run_smi(arena);
    /* A warning may come first. The list is bare before ROCm 7. */
    json_t *root =
        json_loads(*smi_output + strcspn(*smi_output, "[{"), JSON_DISABLE_EOF_CHECK, NULL);
    const json_t *gpus = json_is_array(root) ? root : json_object_get(root, "gpu_data");
    const char *name = NULL;
    for (size_t i = 0; i < json_array_size(gpus) && !name; i++) {
        const json_t *gpu = json_array_get(gpus, i);
        if (strtoull(kf_text_or(fact(gpu, "asic", "device_id"), ""), NULL, 16) == device_id)
            name = kf_arena_strdup(arena, best_name(gpu));
    }
    json_decref(root);
    return name;
}

static const char *name_of(struct kf_arena *arena, const struct node *node, uint64_t device_id,
                           const char **smi_output)
{
    for (size_t i = 0; i < KF_COUNT(models); i++)
        if (models[i].device_id == device_id)
            return kf_arena_printf(arena, "AMD Instinct %s", models[i].name);
    const char *name = name_from_smi(arena, smi_output, device_id);
    if (!name)
        name = read_in(arena, node->card, "product_name");
    return name && *name ? name : kf_arena_printf(arena, "AMD GPU 0x%" PRIx64, device_id);
}

/* Partitions of one GPU can share its unique_id; their PCI functions differ. */
static const char *id_of(struct kf_arena *arena, const char *text)
{
    uint64_t unique = property(text, "unique_id"), location = property(text, "location_id");
    const char *id = kf_arena_printf(arena, "GPU-%016" PRIx64, unique);
    if (unique && !(location & 7))
        return id;
    return kf_arena_printf(arena, "%s-%04" PRIx64 "%04" PRIx64, id, property(text, "domain"),
                           location);
}

static struct kf_gpu describe(struct kf_arena *arena, const char *folder, const char *text,
                              const char **smi_output)
{
    struct node *node = KF_NEW(arena, struct node);
    node->properties = kf_arena_printf(arena, "%s/properties", folder);
    node->kfd_id = read_in(arena, folder, "gpu_id");
    node->card = kf_arena_printf(arena, "/sys/class/drm/renderD%" PRIu64 "/device",
                                 property(text, "drm_render_minor"));
    uint64_t version = property(text, "gfx_target_version"),
             location = property(text, "location_id");
    struct kf_gpu gpu = {
        .vendor = &kf_vendor_amd,
        .handle = node,
        .id = id_of(arena, text),
        .pci_address = kf_arena_printf(arena, "%04" PRIx64 ":%02" PRIx64 ":%02" PRIx64,
                                       property(text, "domain"), location >> 8, location >> 3 & 31),
        .name = name_of(arena, node, property(text, "device_id"), smi_output),
        .arch = kf_arena_printf(arena, "gfx%" PRIu64 "%" PRIx64 "%" PRIx64, version / 10000,
                                version / 100 % 100, version % 100),
        .units = KF_SOME_INT(
            (int64_t)(property(text, "simd_count") / KF_MAX(property(text, "simd_per_cu"), 1))),
    };
    refresh(&gpu);
    return gpu;
}

/* An id that several share would end the runtime's list, so those go by index. */
static void choose_pins(struct kf_arena *arena, struct kf_gpus *gpus)
{
    const size_t unique_length = strlen("GPU-") + 16;
    KF_EACH (gpu, *gpus) {
        bool by_index = gpu->vendor == &kf_vendor_amd && strlen(gpu->id) > unique_length;
        KF_EACH (other, *gpus)
            by_index |= gpu->vendor == &kf_vendor_amd && other != gpu &&
                        strncmp(other->id, gpu->id, unique_length) == 0;
        if (by_index)
            gpu->pin = kf_arena_printf(arena, "%" PRId64, gpu->index);
    }
}

static struct kf_trouble discover(struct kf_arena *arena, struct kf_gpus *gpus)
{
    struct kf_strings folders = matches(arena, KFD "/topology/nodes/[0-9]*");
    const char *smi_output = NULL; /* amd-smi is slow, so it is run once, and only if need be */
    bool kfd_opens = access("/dev/kfd", R_OK | W_OK) == 0, barred = false;
    int64_t index = 0;
    KF_EACH (folder, folders) {
        const char *text = read_in(arena, *folder, "properties");
        if (!text || !property(text, "simd_count") || gpus->count == KF_MAX_GPUS)
            continue;
        /* The runtime leaves out what it cannot open, and so must our indices. */
        const char *device =
            kf_arena_printf(arena, "/dev/dri/renderD%" PRIu64, property(text, "drm_render_minor"));
        if (!kfd_opens || access(device, R_OK | W_OK) < 0) {
            barred = true;
            continue;
        }
        struct kf_gpu gpu = describe(arena, *folder, text, &smi_output);
        gpu.device_file = device;
        gpu.index = gpu.ordinal = index++;
        *KF_PUSH(arena, gpus) = gpu;
    }
    choose_pins(arena, gpus);
    if (!barred || index)
        return (struct kf_trouble){0};
    return (struct kf_trouble){
        "there are AMD GPUs, but /dev/kfd or /dev/dri cannot be opened",
        "add this user to the groups render and video; in a container, "
        "pass both devices in, and give a pod those groups as supplementalGroups"};
}

/* Every process that has opened the driver is listed; those that use a GPU have a queue on it. */
static size_t count_processes(const struct kf_gpu *gpu)
{
    const struct node *node = gpu->handle;
    struct kf_arena arena = {0};
    struct kf_strings processes = matches(&arena, KFD "/proc/[0-9]*");
    size_t count = 0;
    KF_EACH (process, processes) {
        struct kf_strings queues =
            matches(&arena, kf_arena_printf(&arena, "%s/queues/*/gpuid", *process));
        bool uses = false;
        KF_EACH (queue, queues)
            uses = uses ||
                   kf_text_equal(kf_file_read_small(&arena, *queue), kf_text_or(node->kfd_id, ""));
        count += uses;
    }
    kf_arena_done(&arena);
    return count;
}

static void identify(struct kf_arena *arena, struct kf_strings *facts)
{
    struct kf_strings nodes = matches(arena, KFD "/topology/nodes/[0-9]*/properties");
    KF_EACH (path, nodes) {
        const char *text = kf_text_or(kf_file_read_small(arena, *path), "");
        *KF_PUSH(arena, facts) =
            kf_arena_printf(arena, "%" PRIu64 " %" PRIu64, property(text, "device_id"),
                            property(text, "simd_count"));
    }
    if (nodes.count)
        *KF_PUSH(arena, facts) = driver_version(arena);
}

const struct kf_vendor kf_vendor_amd = {
    .name = "AMD",
    .backend = "rocm",
    .pci_vendor = 0x1002,
    .mask = "ROCR_VISIBLE_DEVICES",
    .inner_masks = {"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"},
    .discover = discover,
    .refresh = refresh,
    .count_processes = count_processes,
    .identify = identify,
};
