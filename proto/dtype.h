/* Tensor element types, by PyTorch's own names. */
#pragma once

#include "common/error.h"

enum kf_dtype_class { KF_DTYPE_FLOAT, KF_DTYPE_INT, KF_DTYPE_BOOL, KF_DTYPE_COMPLEX };

struct kf_dtype {
    const char *name;
    int bytes;
    enum kf_dtype_class class;
    const char *aliases[5];
};

/* By its exact name, or NULL. "fp8" is a name of its own: the device's e4m3. */
const struct kf_dtype *kf_dtype_find(const char *name);
/* As people write it: any alias, any case, with or without "torch.". NULL if unknown. */
const struct kf_dtype *kf_dtype_match(const char *text);
/* The same, with the nearest match in the error. */
int kf_dtype_parse(const char *text, const struct kf_dtype **ret, struct kf_error *err);
