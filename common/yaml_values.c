/* Reads typed values from a YAML tree. */
#include "common/text.h"
#include "common/yaml.h"

#include <inttypes.h>
#include <string.h>

const struct kf_yaml *kf_yaml_get(const struct kf_yaml *map, const char *key)
{
    if (map && map->type == KF_YAML_MAP)
        KF_EACH (member, map->children)
            if (strcmp(member->key, key) == 0)
                return member->type == KF_YAML_NULL ? NULL : member;
    return NULL;
}

void kf_yaml_locate(const struct kf_yaml *node, struct kf_error *err)
{
    if (node->key)
        kf_error_prefix(err, "%s", node->key);
    kf_error_prefix(err, "%s:%d", node->file, node->line);
}

int kf_yaml_expect_map(const struct kf_yaml *node, const char *const *known, struct kf_error *err)
{
    if (!node || node->type == KF_YAML_NULL)
        return 0;
    if (node->type != KF_YAML_MAP)
        return kf_yaml_fail(node, err, "expected 'key: value' pairs");
    for (size_t i = 0; known && i < node->children.count; i++) {
        const struct kf_yaml *member = &node->children.items[i];
        struct kf_nearest nearest = {.word = member->key};
        const char *const *name = known;
        while (*name && strcmp(*name, member->key) != 0)
            name++;
        if (*name)
            continue;
        struct kf_buf names = {0};
        for (name = known; *name; name++) {
            kf_nearest_offer(&nearest, *name);
            kf_buf_printf(&names, "%s%s", name == known ? "; the keys here are " : ", ", *name);
        }
        int rc = kf_yaml_fail(member, err, "unknown key%s",
                              nearest.best ? kf_nearest_hint(&nearest) : kf_buf_text(&names));
        kf_buf_done(&names);
        return rc;
    }
    return 0;
}

int kf_yaml_text(const struct kf_yaml *node, const char **ret, struct kf_error *err)
{
    if (node && node->type != KF_YAML_SCALAR)
        return kf_yaml_fail(node, err, "expected a single value");
    if (node)
        *ret = node->text;
    return 0;
}

int kf_yaml_int(const struct kf_yaml *node, int64_t least, int64_t most, int64_t *ret,
                struct kf_error *err)
{
    int64_t value;
    if (!node)
        return 0;
    if (!node->text || !kf_parse_int(node->text, &value) || value < least || value > most)
        return kf_yaml_fail(node, err, "expected a whole number from %" PRId64 " to %" PRId64,
                            least, most);
    *ret = value;
    return 0;
}

int kf_yaml_float(const struct kf_yaml *node, double *ret, struct kf_error *err)
{
    if (node && (!node->text || !kf_parse_float(node->text, ret)))
        return kf_yaml_fail(node, err, "expected a number such as 12.5");
    return 0;
}

int kf_yaml_bool(const struct kf_yaml *node, bool *ret, struct kf_error *err)
{
    if (node && (!node->text || !kf_parse_bool(node->text, ret)))
        return kf_yaml_fail(node, err, "expected true or false");
    return 0;
}

int kf_yaml_strings(struct kf_arena *arena, const struct kf_yaml *node, struct kf_strings *list,
                    struct kf_error *err)
{
    if (!node)
        return 0;
    bool several = node->type == KF_YAML_LIST;
    for (size_t i = 0; i < (several ? node->children.count : 1); i++) {
        struct kf_yaml item = several ? node->children.items[i] : *node;
        item.key = node->key;
        if (item.type != KF_YAML_SCALAR)
            return kf_yaml_fail(&item, err, "expected a value or a list of values");
        *KF_PUSH(arena, list) = item.text;
    }
    return 0;
}
