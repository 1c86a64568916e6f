#include "common/stream.h"

#include "common/file.h"

#include <sodium.h>
#include <unistd.h>

#define PIECE (256 * KF_KIB)

struct kf_hasher {
    crypto_generichash_state state;
};

struct kf_hasher *kf_hasher_new(void)
{
    struct kf_hasher *hasher = aligned_alloc(_Alignof(struct kf_hasher), sizeof *hasher);
    if (!hasher)
        abort();
    crypto_generichash_init(&hasher->state, NULL, 0, sizeof(struct kf_hash));
    return hasher;
}

void kf_hasher_add(struct kf_hasher *hasher, struct kf_bytes piece)
{
    if (piece.size)
        crypto_generichash_update(&hasher->state, piece.data, piece.size);
}

struct kf_hash kf_hasher_end(struct kf_hasher **hasher)
{
    struct kf_hash hash;
    crypto_generichash_final(&(*hasher)->state, hash.bytes, sizeof hash.bytes);
    free(*hasher);
    *hasher = NULL;
    return hash;
}

static int fill(int fd, int64_t offset, char *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, data + done, size - done, offset + (int64_t)done);
        if (got == 0)
            return -ENODATA;
        if (got < 0 && errno != EINTR)
            return kf_negative(-errno);
        done += (size_t)KF_MAX(got, 0);
    }
    return 0;
}

int kf_read_at(struct kf_arena *arena, int fd, int64_t offset, size_t size, struct kf_bytes *ret)
{
    char *data = kf_arena_alloc(arena, size + 1);
    *ret = (struct kf_bytes){data, size};
    return fill(fd, offset, data, size);
}

int kf_pump(int from, int to, int64_t size, struct kf_hash *ret)
{
    struct kf_hasher *hasher = kf_hasher_new();
    char *data = kf_realloc(NULL, PIECE);
    int rc = 0;
    for (int64_t offset = 0; rc == 0 && offset < size; offset += (int64_t)PIECE) {
        size_t length = KF_MIN((size_t)(size - offset), PIECE);
        if ((rc = fill(from, offset, data, length)) < 0)
            break;
        kf_hasher_add(hasher, (struct kf_bytes){data, length});
        if (to >= 0)
            rc = kf_write_all(to, data, length);
    }
    free(data);
    *ret = kf_hasher_end(&hasher);
    return rc;
}
