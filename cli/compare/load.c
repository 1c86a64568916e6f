/* Chooses the stored records that each side of a comparison stands for. */
#include "cli/client/cache.h"
#include "cli/compare/compare.h"
#include "common/text.h"

struct loader {
    struct kf_compare *compare;
    struct kf_cache cache;
    enum kf_side side;
    void (*look)(struct loader *loader, const struct kf_record *record); /* may be NULL */
    bool (*takes)(struct loader *loader, const struct kf_record *record);
    bool scoped;                           /* only expected requests count */
    struct kf_hashes batch_envs[KF_SIDES]; /* of the records of --batch that each side takes */
    struct kf_hashes current;              /* the environments that the side's hosts have now */
    struct kf_hashes current_own;          /* the same, with the packages that a user's code sees */
    struct kf_strings current_devices;
    int64_t other_kinds, other_places, past;
};

static bool has_hash(const struct kf_hashes *list, struct kf_hash hash)
{
    KF_EACH (known, *list)
        if (kf_hash_equal(*known, hash))
            return true;
    return false;
}

static struct kf_hash hash_of(const struct kf_env *whole)
{
    struct kf_env env = kf_env_project(whole, kf_kind_trace.env_parts);
    return kf_env_hash(&env);
}

static void note_env(struct loader *loader, struct kf_hashes *list, const struct kf_env *env)
{
    struct kf_hash hash = hash_of(env);
    if (!has_hash(list, hash))
        *KF_PUSH(loader->compare->context->arena, list) = hash;
}

static bool side_takes(const struct loader *loader, enum kf_side side,
                       const struct kf_record *record)
{
    const struct kf_compare *compare = loader->compare;
    return record->env && kf_kind_is(record->kind, kf_kind_trace.name) &&
           kf_side_takes(&compare->sides[side], &compare->comparison.varied, record);
}

static int on_page(void *context, const struct kf_page *page, struct kf_error *err)
{
    struct loader *loader = context;
    if (page->info && !kf_batch_is_over(page->info))
        return kf_fail(err, -EBUSY, "batch %s is not over; `kfleet wait %s` waits for it",
                       page->info->batch, page->info->batch);
    int rc = 0;
    KF_EACH (record, page->records) {
        if (loader->look)
            loader->look(loader, record);
        else if (rc == 0 && loader->takes(loader, record))
            rc = kf_comparison_add(&loader->compare->comparison, loader->side, record, err);
    }
    return rc;
}

static int read_all(struct loader *loader, struct kf_query query, struct kf_error *err)
{
    return kf_cache_each_page(&loader->cache, query, on_page, loader, err);
}

static void survey(struct loader *loader, const struct kf_record *record)
{
    loader->other_kinds += !kf_kind_is(record->kind, kf_kind_trace.name);
    for (enum kf_side side = 0; side < KF_SIDES; side++)
        if (side_takes(loader, side, record))
            note_env(loader, &loader->batch_envs[side], record->env);
}

/* A job that never ran has no place to tell by, so it may have been either side's. */
static void expect(struct loader *loader, const struct kf_record *record)
{
    bool elsewhere = !loader->batch_envs[KF_SIDE_A].count && !loader->batch_envs[KF_SIDE_B].count;
    if (elsewhere || !record->host || side_takes(loader, KF_SIDE_A, record) ||
        side_takes(loader, KF_SIDE_B, record))
        kf_comparison_expect(&loader->compare->comparison, record);
    else
        loader->other_places += kf_kind_is(record->kind, kf_kind_trace.name);
}

static void expect_of_side(struct loader *loader, const struct kf_record *record)
{
    loader->other_kinds += !kf_kind_is(record->kind, kf_kind_trace.name);
    if (!record->host || side_takes(loader, loader->side, record))
        kf_comparison_expect(&loader->compare->comparison, record);
}

static int set_scope(struct loader *loader, struct kf_error *err)
{
    struct kf_compare *compare = loader->compare;
    int rc = 0;
    if (compare->batch) {
        loader->scoped = true;
        loader->look = survey;
        rc = read_all(loader, (struct kf_query){.batch = compare->batch}, err);
        loader->look = expect;
        return rc < 0 ? rc : read_all(loader, (struct kf_query){.batch = compare->batch}, err);
    }
    loader->look = expect_of_side;
    for (loader->side = 0; rc == 0 && loader->side < KF_SIDES; loader->side++) {
        const char *batch = compare->sides[loader->side].batch;
        loader->scoped |= batch != NULL;
        rc = batch ? read_all(loader, (struct kf_query){.batch = batch}, err) : 0;
    }
    return rc;
}

static bool takes_from_batch(struct loader *loader, const struct kf_record *record)
{
    return side_takes(loader, loader->side, record) &&
           (!loader->scoped || kf_comparison_expects(&loader->compare->comparison, record));
}

static bool is_own(const char *kind)
{
    return kf_kind_is(kind, kf_kind_trace.name) && kf_text_ends(kind, ".own");
}

/* As for `lookup`: only by its version, and only on a device that no longer has that version. */
static bool is_past(const struct loader *loader, const struct kf_record *record)
{
    const struct kf_compare *compare = loader->compare;
    const struct kf_env *env = record->env;
    bool current = is_own(record->kind) ? has_hash(&loader->current_own, kf_env_hash(env))
                                        : has_hash(&loader->current, hash_of(env));
    return compare->context->client.config && !current &&
           (!kf_selector_names_version(&compare->sides[loader->side].selector) ||
            kf_strings_contain(&loader->current_devices, kf_text_or(env->device, "")));
}

static bool takes_from_cache(struct loader *loader, const struct kf_record *record)
{
    if (record->method != kf_kind_trace.method || !takes_from_batch(loader, record))
        return false;
    const struct kf_hashes *batch_envs = &loader->batch_envs[loader->side];
    if (batch_envs->count)
        return has_hash(batch_envs, hash_of(record->env));
    bool past = is_past(loader, record);
    loader->past += past;
    return !past;
}

static int find_current(struct loader *loader, struct kf_error *err)
{
    const struct kf_compare *compare = loader->compare;
    loader->current.count = loader->current_own.count = loader->current_devices.count = 0;
    KF_EACH (seat, compare->seats[loader->side].seats) {
        size_t before = loader->current.count;
        if (seat->env)
            note_env(loader, &loader->current, seat->env);
        if (seat->env && loader->current.count > before)
            *KF_PUSH(compare->context->arena, &loader->current_devices) =
                kf_text_or(seat->env->device, "");
    }
    int rc = 0;
    for (const struct kf_kind *const *kind = kf_kinds; rc == 0 && *kind; kind++) {
        if (!is_own((*kind)->name))
            continue;
        struct kf_seat_page page = {0};
        rc = kf_fetch_seats(compare->context, *kind, compare->on[loader->side], &page, err);
        KF_EACH (seat, page.seats)
            if (seat->env && !has_hash(&loader->current_own, kf_env_hash(seat->env)))
                *KF_PUSH(compare->context->arena, &loader->current_own) = kf_env_hash(seat->env);
    }
    return rc;
}

/* What the cache has stands in only where --batch has no record of its own for the side. */
static int load_side(struct loader *loader, struct kf_error *err)
{
    struct kf_compare *compare = loader->compare;
    const struct kf_side_spec *side = &compare->sides[loader->side];
    const char *batch = kf_text_or(side->batch, compare->batch);
    int rc = 0;
    if (!side->batch && compare->context->client.config)
        rc = find_current(loader, err);
    if (rc == 0 && !side->batch) {
        const char *on = side->selector.text;
        loader->takes = takes_from_cache;
        rc = read_all(
            loader,
            (struct kf_query){
                .on = {&on, 1, 0}, .kind = kf_kind_trace.name, .history = true, .failures = true},
            err);
    }
    loader->takes = takes_from_batch;
    return rc == 0 && batch ? read_all(loader, (struct kf_query){.batch = batch}, err) : rc;
}

static void tell_left_out(int64_t count, const char *why)
{
    if (count)
        kf_tell("left out %lld record%s %s", (long long)count, kf_plural(count), why);
}

int kf_compare_load(struct kf_compare *compare, struct kf_error *err)
{
    struct loader loader = {.compare = compare};
    int rc = kf_cache_open(&loader.cache, compare->context, err);
    if (rc < 0)
        return rc;
    rc = set_scope(&loader, err);
    loader.look = NULL;
    for (loader.side = 0; rc == 0 && loader.side < KF_SIDES; loader.side++)
        rc = load_side(&loader, err);
    kf_cache_close(&loader.cache);
    tell_left_out(loader.other_kinds, "of other kinds: only traces are compared");
    tell_left_out(loader.other_places, "of the batch that neither side takes");
    tell_left_out(loader.past, "from past environments, which pytorch= or env= would pick");
    return rc;
}
