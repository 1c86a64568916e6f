/* A spool that starts as any bytes, is used as the input says, and is then damaged. */
#include "fuzz.h"

#include "agent/spool.h"

#include <fcntl.h>
#include <sys/stat.h>

enum { TOKENS = 8, QUOTA = 256, MOST_STEPS = 64 };

static struct kf_hash token_of(unsigned number)
{
    return kf_hash_of(&number, sizeof number);
}

/* Every value is a run of its token's number, so a misfiled or torn one shows. */
static bool is_whole(struct kf_bytes value, unsigned number)
{
    for (size_t i = 0; i < value.size; i++)
        if (((const uint8_t *)value.data)[i] != number)
            return false;
    return true;
}

static void use(const char *path, struct kf_bytes steps, size_t *sizes)
{
    struct kf_spool *spool = kf_spool_open(path, QUOTA);
    for (unsigned number = 0; number < TOKENS; number++)
        kf_spool_drop(spool, token_of(number));
    for (size_t i = 0; i < KF_MIN(steps.size, (size_t)MOST_STEPS); i++) {
        uint8_t step = ((const uint8_t *)steps.data)[i], value[32];
        unsigned number = step % TOKENS;
        sizes[number] = step < 96 ? 0 : step / TOKENS;
        memset(value, (int)number, sizeof value);
        if (sizes[number])
            kf_spool_put(spool, token_of(number), (struct kf_bytes){value, sizes[number]});
        else
            kf_spool_drop(spool, token_of(number));
    }
    must(!kf_spool_problem(spool));
    kf_spool_close(spool);
}

static void check(const char *path, const size_t *sizes)
{
    struct kf_spool *spool = kf_spool_open(path, QUOTA);
    for (unsigned number = 0; number < TOKENS; number++) {
        struct kf_bytes value = kf_spool_get(spool, &arena, token_of(number));
        must(is_whole(value, number) && (!sizes || value.size == sizes[number]));
    }
    struct kf_hashes tokens = kf_spool_tokens(spool, &arena);
    KF_EACH (token, tokens)
        must(kf_spool_get(spool, &arena, *token).size);
    kf_spool_close(spool);
}

static void fuzz(struct kf_bytes input)
{
    char path[] = "/dev/shm/kfleet-spool.XXXXXX";
    int fd = mkstemp(path);
    must(fd >= 0 && kf_write_all(fd, input.data, input.size) == 0);
    close(fd);
    size_t sizes[TOKENS] = {0};
    use(path, input, sizes);
    check(path, sizes);

    struct stat file;
    fd = open(path, O_WRONLY | O_CLOEXEC);
    must(fstat(fd, &file) == 0);
    off_t at = (off_t)(input.size * 31) % (file.st_size + 1);
    must(pwrite(fd, input.data, KF_MIN(input.size, (size_t)4), at) >= 0);
    close(fd);
    check(path, NULL);
    unlink(path);
}
