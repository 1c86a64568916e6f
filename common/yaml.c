#include "common/yaml.h"

#include "common/encoding.h"
#include "common/map.h"
#include "common/text.h"

#include <inttypes.h>
#include <string.h>
#include <yaml.h>

/* The tree of MAX_NODES values fits in 1 GB. */
enum { MAX_DEPTH = 32, MAX_NODES = 4 * 1000 * 1000 };

struct reader {
    yaml_parser_t parser;
    yaml_event_t event;
    struct kf_arena *arena;
    const char *name, *text;
    struct kf_map anchors;
    size_t nodes;
    struct kf_error *err;
};

static int line_at(const char *text, size_t offset)
{
    int line = 1;
    for (size_t i = 0; i < offset && text[i]; i++)
        line += text[i] == '\n';
    return line;
}

static const char *syntax_hint(const char *text, int line)
{
    while (--line > 0 && strchr(text, '\n'))
        text = strchr(text, '\n') + 1;
    if (memchr(text, '\t', strspn(text, " \t")))
        return " (indent with spaces, not tabs)";
    if (kf_text_starts(text + strspn(text, " "), "\xc2\xa0"))
        return " (the line is indented with no-break spaces)";
    return " (check the indentation, and quote values that hold ': ', '#', '[' or '{')";
}

static int advance(struct reader *reader)
{
    yaml_event_delete(&reader->event);
    if (yaml_parser_parse(&reader->parser, &reader->event))
        return 0;
    const yaml_parser_t *parser = &reader->parser;
    bool bad_character = parser->error == YAML_READER_ERROR;
    int line = bad_character ? line_at(reader->text, parser->problem_offset)
                             : (int)parser->problem_mark.line + 1;
    return kf_fail(reader->err, -EINVAL, "%s:%d: not valid YAML: %s%s", reader->name, line,
                   kf_text_or(parser->problem, "cannot be read"),
                   bad_character ? "" : syntax_hint(reader->text, line));
}

static int read_node(struct reader *reader, int depth, struct kf_yaml *node);

static int read_scalar(struct reader *reader, struct kf_yaml *node)
{
    const char *value = (const char *)reader->event.data.scalar.value;
    if (strlen(value) != reader->event.data.scalar.length)
        return kf_yaml_fail(node, reader->err, "a value holds a NUL character");
    node->quoted = reader->event.data.scalar.style != YAML_PLAIN_SCALAR_STYLE;
    bool null = !node->quoted && (!*value || !strcmp(value, "~") || !strcmp(value, "null"));
    node->type = null ? KF_YAML_NULL : KF_YAML_SCALAR;
    node->text = null ? NULL : kf_arena_strdup(reader->arena, value);
    return 0;
}

static int read_list(struct reader *reader, int depth, struct kf_yaml *node)
{
    node->type = KF_YAML_LIST;
    int rc;
    while ((rc = advance(reader)) == 0 && reader->event.type != YAML_SEQUENCE_END_EVENT) {
        rc = read_node(reader, depth + 1, KF_PUSH(reader->arena, &node->children));
        if (rc < 0)
            break;
    }
    return rc;
}

static bool add_member(struct reader *reader, struct kf_map *seen, struct kf_yaml *map,
                       const struct kf_yaml *value)
{
    if (kf_map_get_text(seen, value->key))
        return false;
    kf_map_put_text(seen, value->key, map);
    *KF_PUSH(reader->arena, &map->children) = *value;
    return true;
}

static int merge(struct reader *reader, struct kf_map *seen, struct kf_yaml *map,
                 const struct kf_yaml *source)
{
    bool several = source->type == KF_YAML_LIST;
    for (size_t i = 0; i < (several ? source->children.count : 1); i++) {
        const struct kf_yaml *from = several ? &source->children.items[i] : source;
        if (from->type != KF_YAML_MAP)
            return kf_yaml_fail(source, reader->err, "only maps can be merged");
        KF_EACH (member, from->children)
            add_member(reader, seen, map, member);
    }
    return 0;
}

static int read_member(struct reader *reader, int depth, struct kf_yaml *value)
{
    struct kf_yaml key = {0};
    int rc = read_node(reader, depth, &key);
    if (rc == 0 && key.type != KF_YAML_SCALAR)
        rc = kf_yaml_fail(&key, reader->err, "a key must be plain text");
    if (rc == 0)
        rc = advance(reader);
    if (rc == 0)
        rc = read_node(reader, depth, value);
    value->key = key.text;
    value->line = key.line;
    return rc;
}

static int read_map(struct reader *reader, int depth, struct kf_yaml *node)
{
    node->type = KF_YAML_MAP;
    struct kf_map seen = {0};
    struct kf_yaml merged = {0};
    int rc;
    while ((rc = advance(reader)) == 0 && reader->event.type != YAML_MAPPING_END_EVENT) {
        struct kf_yaml value = {0};
        rc = read_member(reader, depth + 1, &value);
        if (rc < 0)
            break;
        bool is_merge = kf_text_equal(value.key, "<<");
        if (is_merge ? merged.key != NULL : !add_member(reader, &seen, node, &value)) {
            rc = kf_yaml_fail(&value, reader->err, "this key appears twice; remove one");
            break;
        }
        if (is_merge)
            merged = value;
    }
    if (rc == 0 && merged.key)
        rc = merge(reader, &seen, node, &merged);
    kf_map_done(&seen);
    return rc;
}

static int too_many(const struct reader *reader, const struct kf_yaml *node)
{
    return kf_yaml_fail(node, reader->err, "more values than the limit of %d", MAX_NODES);
}

static int read_alias(struct reader *reader, struct kf_yaml *node)
{
    const char *name = (const char *)reader->event.data.alias.anchor;
    const struct kf_yaml *known = kf_map_get_text(&reader->anchors, name);
    if (!known)
        return kf_yaml_fail(node, reader->err, "*%s names no earlier anchor", name);
    int line = node->line;
    *node = *known;
    node->line = line;
    reader->nodes += known->nodes;
    return reader->nodes > MAX_NODES ? too_many(reader, node) : 0;
}

static int read_node(struct reader *reader, int depth, struct kf_yaml *node)
{
    const yaml_event_t *event = &reader->event;
    *node = (struct kf_yaml){.file = reader->name, .line = (int)event->start_mark.line + 1};
    if (depth > MAX_DEPTH)
        return kf_yaml_fail(node, reader->err, "nested deeper than the limit of %d", MAX_DEPTH);
    if (reader->nodes > MAX_NODES)
        return too_many(reader, node);
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(reader, node);

    size_t before = reader->nodes++;
    /* The three kinds of event keep their anchor in the same place. */
    const char *anchor = kf_arena_strdup(reader->arena, (const char *)event->data.scalar.anchor);
    int rc;
    if (event->type == YAML_SCALAR_EVENT)
        rc = read_scalar(reader, node);
    else if (event->type == YAML_SEQUENCE_START_EVENT)
        rc = read_list(reader, depth, node);
    else
        rc = read_map(reader, depth, node);
    node->nodes = reader->nodes - before;
    if (rc == 0 && anchor)
        kf_map_put_text(&reader->anchors, anchor, kf_arena_copy(reader->arena, node, sizeof *node));
    return rc;
}

static int read_stream(struct reader *reader, struct kf_yaml *root)
{
    int rc;
    while ((rc = advance(reader)) == 0 && reader->event.type != YAML_STREAM_END_EVENT) {
        if (reader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        struct kf_yaml document;
        if ((rc = advance(reader)) < 0 || (rc = read_node(reader, 0, &document)) < 0)
            break;
        if (document.type != KF_YAML_NULL && root->type != KF_YAML_NULL)
            return kf_yaml_fail(&document, reader->err,
                                "a second document starts here; keep one in a file");
        if (document.type != KF_YAML_NULL)
            *root = document;
    }
    return rc;
}

int kf_yaml_parse(struct kf_arena *arena, const char *name, const char *text,
                  const struct kf_yaml **ret, struct kf_error *err)
{
    struct reader reader = {
        .arena = arena, .name = kf_arena_strdup(arena, name), .text = text, .err = err};
    struct kf_yaml *root = KF_NEW(arena, struct kf_yaml);
    *root = (struct kf_yaml){.file = reader.name, .line = 1};
    if (!yaml_parser_initialize(&reader.parser))
        return kf_fail(err, -ENOMEM, "out of memory");
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text, strlen(text));
    int rc = read_stream(&reader, root);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    kf_map_done(&reader.anchors);
    if (rc == 0)
        *ret = root;
    return rc;
}

int kf_yaml_load(struct kf_arena *arena, const char *path, const struct kf_yaml **ret,
                 struct kf_error *err)
{
    const char *text;
    int rc = kf_text_load(arena, path, &text, err);
    return rc != 0 ? rc : kf_yaml_parse(arena, path, text, ret, err);
}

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
