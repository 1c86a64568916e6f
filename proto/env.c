#include "proto/env.h"

#include "common/text.h"
#include "proto/codec/pack.h"

static const struct kf_field kf_env_fields[] = {
    {KF_FIELD(kf_env, pytorch_version)}, {KF_FIELD(kf_env, runtime_version)},
    {KF_FIELD(kf_env, gpu_arch)},        {KF_FIELD(kf_env, device)},
    {KF_FIELD(kf_env, backend)},         {KF_FIELD(kf_env, units)},
    {KF_FIELD(kf_env, cache_bytes)},     {KF_FIELD(kf_env, power_limit_w)},
    {KF_FIELD(kf_env, driver_version)},  {KF_FIELD(kf_env, pytorch_build)},
    {KF_FIELD(kf_env, dnn_version)},     {KF_FIELD(kf_env, blas_version)},
    {KF_FIELD(kf_env, triton_version)},  {KF_FIELD(kf_env, variables)},
    {KF_FIELD(kf_env, tool_version)},    {KF_FIELD(kf_env, digests)},
    {KF_FIELD(kf_env, image)},
};
KF_TABLE(kf_env);

struct kf_env kf_env_project(const struct kf_env *env, unsigned parts)
{
    struct kf_env kept = {.image = env->image};
    if (parts & KF_ENV_DEVICE) {
        kept.backend = env->backend;
        kept.gpu_arch = env->gpu_arch;
        kept.device = env->device;
    }
    if (parts & KF_ENV_POWER) {
        kept.units = env->units;
        kept.cache_bytes = env->cache_bytes;
        kept.power_limit_w = env->power_limit_w;
        kept.driver_version = env->driver_version;
    }
    if (parts & KF_ENV_RUNTIME) {
        kept.runtime_version = env->runtime_version;
        kept.variables = env->variables;
    }
    if (parts & KF_ENV_PYTORCH) {
        kept.pytorch_version = env->pytorch_version;
        kept.pytorch_build = env->pytorch_build;
        kept.dnn_version = env->dnn_version;
        kept.blas_version = env->blas_version;
        kept.triton_version = env->triton_version;
        kept.digests = env->digests;
    }
    if (parts & KF_ENV_TOOL)
        kept.tool_version = env->tool_version;
    return kept;
}

struct kf_hash kf_env_hash(const struct kf_env *env)
{
    return kf_pack_key("environment", &kf_env_table, env);
}

struct kf_hash kf_env_family_hash(const struct kf_env *env)
{
    struct kf_env shared = *env;
    shared.tool_version = NULL;
    return kf_env_hash(&shared);
}

const char *kf_env_describe(struct kf_arena *arena, const struct kf_env *env)
{
    bool cpu = kf_text_equal(env->backend, "cpu");
    struct kf_buf line = {0};
    kf_buf_puts(&line, kf_text_or(env->device, "any device"));
    if (cpu && env->units.has)
        kf_buf_printf(&line, " (CPU, %lld thread%s)", (long long)env->units.value,
                      kf_plural(env->units.value));
    else if (env->gpu_arch)
        kf_buf_printf(&line, " (%s)", cpu ? "CPU" : env->gpu_arch);
    if (env->pytorch_version)
        kf_buf_printf(&line, ", PyTorch %s", env->pytorch_version);
    if (env->runtime_version && !cpu)
        kf_buf_printf(&line, ", %s %s", kf_text_equal(env->backend, "rocm") ? "ROCm" : "CUDA",
                      env->runtime_version);
    if (env->tool_version)
        kf_buf_printf(&line, ", %s", env->tool_version);
    if (env->image)
        kf_buf_printf(&line, ", image %.19s", env->image);
    KF_EACH (variable, env->variables)
        kf_buf_printf(&line, ", %s", *variable);
    KF_EACH (digest, env->digests)
        kf_buf_printf(&line, ", %s", *digest);
    return kf_buf_finish(&line, arena).data;
}
