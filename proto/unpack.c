#include "proto/pack.h"

#include <math.h>
#include <msgpack.h>

/* Bounds the structs that a message of empty maps can make us allocate. */
enum { MAX_CONTAINERS = 256 * 1024 };

/* What follows a first byte of 0xc0 to 0xdf: a count of `width` bytes, then `fixed` bytes. */
enum counted { BYTES, ITEMS, PAIRS };
static const struct {
    unsigned char width, fixed, counts;
} heads[32] = {
    [0x04] = {1, 0, BYTES},  [0x05] = {2, 0, BYTES}, [0x06] = {4, 0, BYTES}, [0x07] = {1, 1, BYTES},
    [0x08] = {2, 1, BYTES},  [0x09] = {4, 1, BYTES}, [0x0a] = {0, 4, BYTES}, [0x0b] = {0, 8, BYTES},
    [0x0c] = {0, 1, BYTES},  [0x0d] = {0, 2, BYTES}, [0x0e] = {0, 4, BYTES}, [0x0f] = {0, 8, BYTES},
    [0x10] = {0, 1, BYTES},  [0x11] = {0, 2, BYTES}, [0x12] = {0, 4, BYTES}, [0x13] = {0, 8, BYTES},
    [0x14] = {0, 2, BYTES},  [0x15] = {0, 3, BYTES}, [0x16] = {0, 5, BYTES}, [0x17] = {0, 9, BYTES},
    [0x18] = {0, 17, BYTES}, [0x19] = {1, 0, BYTES}, [0x1a] = {2, 0, BYTES}, [0x1b] = {4, 0, BYTES},
    [0x1c] = {2, 0, ITEMS},  [0x1d] = {4, 0, ITEMS}, [0x1e] = {2, 0, PAIRS}, [0x1f] = {4, 0, PAIRS},
};

/* msgpack-c allocates whatever an array's header claims, so the claims are checked first. */
static bool is_one_whole_value(const unsigned char *data, size_t size, size_t *containers)
{
    size_t at = 0;
    for (uint64_t owed = 1; owed; owed--) {
        if (at > size || owed > size - at)
            return false;
        unsigned first = data[at++];
        uint64_t count = 0;
        enum counted counts = BYTES;
        if (first >= 0x80 && first < 0xa0) {
            count = first & 0x0f;
            counts = first < 0x90 ? PAIRS : ITEMS;
        } else if (first >= 0xa0 && first < 0xc0) {
            count = first & 0x1f;
        } else if (first >= 0xc0 && first < 0xe0) {
            if (heads[first & 0x1f].width > size - at)
                return false;
            for (unsigned i = 0; i < heads[first & 0x1f].width; i++)
                count = count << 8 | data[at++];
            at += heads[first & 0x1f].fixed;
            counts = heads[first & 0x1f].counts;
        }
        *containers += counts != BYTES;
        if (counts == BYTES)
            at += count;
        else
            owed += counts == PAIRS ? 2 * count : count;
    }
    return at == size;
}

struct unpacker {
    struct kf_arena *arena;
    enum kf_unknown_fields unknown;
    struct kf_error *err;
};

static bool read_int(const msgpack_object *object, int64_t *ret)
{
    *ret = object->via.i64;
    return object->type == MSGPACK_OBJECT_NEGATIVE_INTEGER ||
           (object->type == MSGPACK_OBJECT_POSITIVE_INTEGER && object->via.u64 <= INT64_MAX);
}

static bool read_float(const msgpack_object *object, double *ret)
{
    int64_t whole;
    if (read_int(object, &whole)) {
        *ret = (double)whole;
        return true;
    }
    *ret = object->via.f64;
    return (object->type == MSGPACK_OBJECT_FLOAT64 || object->type == MSGPACK_OBJECT_FLOAT32) &&
           isfinite(*ret);
}

static bool read_scalar(struct kf_arena *arena, const struct kf_field *field,
                        const msgpack_object *object, void *value)
{
    const msgpack_object_str *text = &object->via.str;
    bool is_text = object->type == MSGPACK_OBJECT_STR;
    bool is_bytes = object->type == MSGPACK_OBJECT_BIN;
    switch (field->type) {
    case KF_BOOL:
        if (object->type != MSGPACK_OBJECT_BOOLEAN)
            return false;
        *(bool *)value = object->via.boolean;
        return true;
    case KF_INT:
        return read_int(object, value);
    case KF_FLOAT:
        return read_float(object, value);
    case KF_OPT_INT:
        ((struct kf_opt_int *)value)->has = true;
        return read_int(object, &((struct kf_opt_int *)value)->value);
    case KF_OPT_FLOAT:
        ((struct kf_opt_float *)value)->has = true;
        return read_float(object, &((struct kf_opt_float *)value)->value);
    case KF_TEXT:
        if (!is_text || (text->size && memchr(text->ptr, '\0', text->size)))
            return false;
        *(const char **)value = kf_arena_copy(arena, text->ptr, text->size);
        return true;
    case KF_BYTES:
        if (is_bytes || is_text)
            *(struct kf_bytes *)value =
                (struct kf_bytes){kf_arena_copy(arena, text->ptr, text->size), text->size};
        return is_bytes || is_text;
    case KF_HASH:
        if (!is_bytes || object->via.bin.size != sizeof(struct kf_hash))
            return false;
        memcpy(value, object->via.bin.ptr, sizeof(struct kf_hash));
        return true;
    case KF_ENUM:
        *(int *)value = is_text ? kf_enum_find(field->names, text->ptr, text->size) : -1;
        return *(int *)value >= 0;
    default:
        return false;
    }
}

static int read_struct(const struct unpacker *in, const struct kf_table *table,
                       const msgpack_object *object, char *record);

static int read_value(const struct unpacker *in, const struct kf_field *field,
                      const msgpack_object *object, void *value)
{
    if (field->table && field->type == KF_OPT_STRUCT)
        value = *(kf_any_pointer *)value = kf_arena_alloc(in->arena, field->table->size);
    if (field->table)
        return read_struct(in, field->table, object, value);
    return read_scalar(in->arena, field, object, value) ? 0 : kf_field_mismatch(field, in->err);
}

static int read_list(const struct unpacker *in, const struct kf_field *field,
                     const msgpack_object *object, struct kf_any_list *list)
{
    if (object->type != MSGPACK_OBJECT_ARRAY ||
        (field->table && object->via.array.size > MAX_CONTAINERS))
        return kf_field_mismatch(field, in->err);
    size_t size = kf_field_item_size(field);
    list->count = object->via.array.size;
    list->items = kf_arena_alloc(in->arena, list->count * size);
    int rc = 0;
    for (size_t i = 0; i < list->count && rc == 0; i++)
        rc = read_value(in, field, &object->via.array.ptr[i], list->items + i * size);
    return rc;
}

static int read_struct(const struct unpacker *in, const struct kf_table *table,
                       const msgpack_object *object, char *record)
{
    if (object->type != MSGPACK_OBJECT_MAP)
        return kf_fail(in->err, -EBADMSG, "expected a map");
    uint64_t seen = 0;
    size_t next = 0;
    for (size_t i = 0; i < object->via.map.size; i++) {
        const msgpack_object_kv *pair = &object->via.map.ptr[i];
        if (pair->key.type != MSGPACK_OBJECT_STR)
            return kf_fail(in->err, -EBADMSG, "a field's name is not text");
        const msgpack_object_str *name = &pair->key.via.str;
        const struct kf_field *field = kf_table_find(table, name->ptr, name->size, next);
        if (!field && in->unknown == KF_REFUSE_UNKNOWN)
            return kf_fail(in->err, -ENOTSUP, "unknown field '%.*s'", (int)KF_MIN(name->size, 64),
                           name->size ? name->ptr : "");
        if (!field || pair->val.type == MSGPACK_OBJECT_NIL)
            continue;
        size_t index = (size_t)(field - table->fields);
        if (seen >> index & 1)
            return kf_fail(in->err, -EBADMSG, "the field '%s' appears twice", field->name);
        seen |= UINT64_C(1) << index;
        next = index + 1;
        void *value = record + field->offset;
        int rc = field->list ? read_list(in, field, &pair->val, value)
                             : read_value(in, field, &pair->val, value);
        if (rc < 0)
            return kf_wrap(in->err, rc, "%s", field->name);
    }
    return kf_table_check_required(table, record, seen, in->err);
}

int kf_unpack(struct kf_arena *arena, const struct kf_table *table, struct kf_bytes packed,
              enum kf_unknown_fields unknown, void *record, struct kf_error *err)
{
    memset(record, 0, table->size);
    size_t containers = 0;
    if (!is_one_whole_value(packed.data, packed.size, &containers))
        return kf_fail(err, -EBADMSG, "not one whole msgpack value");
    if (containers > MAX_CONTAINERS)
        return kf_fail(err, -EBADMSG, "more maps and lists than the limit of %d", MAX_CONTAINERS);
    msgpack_unpacked tree;
    msgpack_unpacked_init(&tree);
    size_t offset = 0;
    int rc;
    if (msgpack_unpack_next(&tree, packed.data, packed.size, &offset) == MSGPACK_UNPACK_SUCCESS)
        rc = read_struct(&(struct unpacker){arena, unknown, err}, table, &tree.data, record);
    else
        rc = kf_fail(err, -EBADMSG, "malformed msgpack, or nested deeper than the limit of 32");
    msgpack_unpacked_destroy(&tree);
    return rc;
}
