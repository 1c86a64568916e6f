#include "unit.h"

#include "common/map.h"

TEST(it_agrees_with_an_array)
{
    enum { KEYS = 200 };
    int keys[KEYS];
    bool present[KEYS] = {0};
    struct kf_map map = {0};
    size_t count = 0;
    uint64_t seed = 3;
    for (int step = 0; step < 50000; step++) {
        int key = (int)(unit_random(&seed) % KEYS);
        keys[key] = key;
        assert_ptr_equal(kf_map_get(&map, &key, sizeof key), present[key] ? &keys[key] : NULL);
        count -= present[key];
        present[key] = unit_random(&seed) % 2;
        count += present[key];
        if (present[key])
            kf_map_put(&map, &keys[key], sizeof key, &keys[key]);
        else
            kf_map_remove(&map, &key, sizeof key);
        assert_int_equal(map.count, count);
    }
    size_t cursor = 0;
    for (const int *key; (key = kf_map_next(&map, &cursor)); count--)
        assert_true(present[*key]);
    assert_int_equal(count, 0);
    kf_map_done(&map);
}

TEST(a_put_replaces_the_borrowed_key)
{
    struct kf_map map = {0};
    char old[] = "key", fresh[] = "key";
    kf_map_put_text(&map, old, old);
    kf_map_put_text(&map, fresh, fresh);
    old[0] = 'x';
    assert_ptr_equal(kf_map_get_text(&map, "key"), fresh);
    kf_map_remove_text(&map, "key");
    assert_null(kf_map_get_text(&map, "key"));
    kf_map_done(&map);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT(it_agrees_with_an_array),
        UNIT(a_put_replaces_the_borrowed_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
