#include "common/pattern.h"

#include "common/text.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

static const char *next_part(const char *path)
{
    const char *slash = strchr(path, '/');
    return slash ? slash + 1 : NULL;
}

static bool is_any_depth(const char *pattern)
{
    size_t stars = strspn(pattern, "*");
    return stars >= 2 && (!pattern[stars] || pattern[stars] == '/');
}

static bool part_matches(const char *pattern, const char *path)
{
    char wanted[PATH_MAX], name[NAME_MAX + 1];
    snprintf(wanted, sizeof wanted, "%.*s", (int)strcspn(pattern, "/"), pattern);
    snprintf(name, sizeof name, "%.*s", (int)strcspn(path, "/"), path);
    return fnmatch(wanted, name, 0) == 0;
}

/* Only the last ** ever needs to take more, so the time is never exponential. */
bool kf_pattern_matches(const char *pattern, const char *path)
{
    const char *after_stars = NULL, *resume = NULL;
    while (path) {
        if (pattern && is_any_depth(pattern)) {
            if (!(after_stars = pattern = next_part(pattern)))
                return true;
            resume = path;
        } else if (pattern && part_matches(pattern, path)) {
            pattern = next_part(pattern);
            path = next_part(path);
        } else if (after_stars && resume) {
            pattern = after_stars;
            path = resume = next_part(resume);
        } else {
            return false;
        }
    }
    return !pattern;
}

/* Without a carriage return, and the spaces at its end that no backslash keeps. */
static size_t trimmed_length(const char *line, size_t length)
{
    size_t kept = 0;
    length -= length && line[length - 1] == '\r';
    for (size_t i = 0; i < length; i++) {
        if (line[i] == ' ')
            continue;
        i += line[i] == '\\' && i + 1 < length;
        kept = i + 1;
    }
    return kept;
}

static void add_rule(struct kf_arena *arena, struct kf_ignores *ignores, const char *folder,
                     const char *line, size_t length)
{
    struct kf_ignore_rule rule = {
        .folder = folder, .negated = line[0] == '!', .folders_only = line[length - 1] == '/'};
    const char *pattern =
        kf_arena_copy(arena, line + rule.negated, length - rule.negated - rule.folders_only);
    rule.anchored = strchr(pattern, '/') != NULL;
    rule.pattern = pattern + (pattern[0] == '/');
    *KF_PUSH(arena, ignores) = rule;
}

void kf_ignores_add(struct kf_arena *arena, struct kf_ignores *ignores, const char *folder,
                    const char *text)
{
    if (kf_text_starts(text, "\xef\xbb\xbf"))
        text += 3;
    while (*text) {
        size_t whole = strcspn(text, "\n"), length = trimmed_length(text, whole);
        if (length && text[0] != '#')
            add_rule(arena, ignores, folder, text, length);
        text += whole + (text[whole] != '\0');
    }
}

bool kf_ignores_exclude(struct kf_ignores *ignores, const char *path, bool is_folder)
{
    while (ignores->count && !kf_text_starts(path, ignores->items[ignores->count - 1].folder))
        ignores->count--;
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    for (size_t i = ignores->count; i-- > 0;) {
        const struct kf_ignore_rule *rule = &ignores->items[i];
        if ((is_folder || !rule->folders_only) &&
            kf_pattern_matches(rule->pattern, rule->anchored ? path + strlen(rule->folder) : name))
            return !rule->negated;
    }
    return false;
}
