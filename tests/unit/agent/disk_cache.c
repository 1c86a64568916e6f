#include "lib/host/disk_cache.h"

#include "common/file.h"
#include "proto/env.h"
#include "unit.h"

#include <stdlib.h>

TEST(any_flipped_bit_is_a_miss)
{
    char folder[] = "/tmp/kfleet-test-XXXXXX";
    assert_non_null(mkdtemp(folder));
    struct kf_disk_cache_entry entry = {folder, "probes", {{0}}, &kf_env_table};
    const char *path = kf_arena_printf(&arena, "%s/probes/%s", folder, kf_hash_hex(entry.key).text);
    struct kf_env env = {.device = "H200", .units = KF_SOME_INT(132)};
    struct kf_bytes saved;
    kf_disk_cache_save(&entry, &env);
    assert_true(kf_disk_cache_load(&arena, &entry, &env) && env.units.value == 132);
    assert_ok(kf_file_read(&arena, path, KF_KIB, &saved, &err));
    for (size_t bit = 0; bit < 8 * saved.size; bit++) {
        unsigned char *damaged = kf_arena_copy(&arena, saved.data, saved.size);
        damaged[bit / 8] ^= (unsigned char)(1 << bit % 8);
        assert_ok(kf_file_write(path, (struct kf_bytes){damaged, saved.size}, 0600, &err));
        assert_false(kf_disk_cache_load(&arena, &entry, &env));
    }
    kf_remove_tree(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {UNIT(any_flipped_bit_is_a_miss)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
