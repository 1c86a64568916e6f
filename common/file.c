#include "common/file.h"

#include "common/hash.h"
#include "common/text.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

static int read_all(int fd, size_t limit, struct kf_buf *buf)
{
    struct stat info;
    if (fstat(fd, &info) == 0 && S_ISREG(info.st_mode) && (size_t)info.st_size > limit)
        return -EFBIG;
    for (;;) {
        size_t room = KF_MAX(buf->size, 4 * KF_KIB);
        ssize_t got = read(fd, kf_buf_reserve(buf, room), room);
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0)
            return got < 0 ? -errno : 0;
        kf_buf_advance(buf, (size_t)got);
        if (buf->size > limit)
            return -EFBIG;
    }
}

int kf_file_read(struct kf_arena *arena, const char *path, size_t limit, struct kf_bytes *ret,
                 struct kf_error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return kf_fail_errno(err, "cannot read %s", path);
    struct kf_buf buf = {0};
    int rc = read_all(fd, limit, &buf);
    close(fd);
    if (rc == 0)
        *ret = kf_buf_finish(&buf, arena);
    else if (rc == -EFBIG)
        kf_error_set(err, "%s is larger than the limit of %zu MiB", path, limit / KF_MIB);
    else
        kf_error_set(err, "cannot read %s: %s", path, strerror(-rc));
    kf_buf_done(&buf);
    return rc;
}

char *kf_file_read_small(struct kf_arena *arena, const char *path)
{
    struct kf_bytes bytes;
    if (kf_file_read(arena, path, KF_MIB, &bytes, NULL) != 0)
        return NULL;
    char *text = (char *)bytes.data;
    if (bytes.size && text[bytes.size - 1] == '\n')
        text[bytes.size - 1] = '\0';
    return text;
}

int kf_new_file_open(struct kf_new_file *file, const char *path, mode_t mode, struct kf_error *err)
{
    struct stat info;
    *file = (struct kf_new_file){.fd = -1};
    if (kf_text_equal(path, "/dev/stdout")) {
        file->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
    } else if (stat(path, &info) == 0 && !S_ISREG(info.st_mode)) {
        file->fd = open(path, O_WRONLY | O_CLOEXEC);
    } else {
        file->path = realpath(path, NULL); /* a link keeps pointing at the new file */
        struct kf_buf name = {0};
        kf_buf_printf(&name, "%s.%.8s.part", kf_text_or(file->path, path),
                      kf_hash_hex(kf_hash_random()).text);
        file->temporary = name.data;
        file->fd = open(kf_buf_text(&name), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    }
    int rc = file->fd < 0 ? kf_fail_errno(err, "cannot write %s", path) : 0;
    if (!file->path)
        file->path = kf_strdup(path);
    if (rc < 0)
        kf_new_file_abandon(file);
    return rc;
}

static void sync_folder_of(const char *path)
{
    struct kf_arena arena = {0};
    int fd = open(kf_path_folder(&arena, path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0)
        fsync(fd);
    kf_close(&fd);
    kf_arena_done(&arena);
}

int kf_new_file_commit(struct kf_new_file *file, struct kf_error *err)
{
    int rc = 0;
    if (file->temporary && (fsync(file->fd) < 0 || rename(file->temporary, file->path) < 0)) {
        rc = kf_fail_errno(err, "cannot write %s", file->path);
    } else if (file->temporary) {
        sync_folder_of(file->path);
        kf_replace(&file->temporary, NULL);
    }
    kf_new_file_abandon(file);
    return rc;
}

void kf_new_file_abandon(struct kf_new_file *file)
{
    if (file->temporary && file->fd >= 0)
        unlink(file->temporary);
    kf_close(&file->fd);
    kf_replace(&file->temporary, NULL);
    kf_replace(&file->path, NULL);
}

int kf_file_write(const char *path, struct kf_bytes data, mode_t mode, struct kf_error *err)
{
    struct kf_new_file file;
    int rc = kf_new_file_open(&file, path, mode, err);
    if (rc < 0)
        return rc;
    rc = kf_write_all(file.fd, data.data, data.size);
    if (rc == 0)
        return kf_new_file_commit(&file, err);
    kf_new_file_abandon(&file);
    return kf_fail(err, rc, "cannot write %s: %s", path, strerror(-rc));
}

int kf_write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t wrote = write(fd, (const char *)data + done, size - done);
        if (wrote < 0 && errno != EINTR)
            return kf_negative(-errno);
        if (wrote > 0)
            done += (size_t)wrote;
    }
    return 0;
}

int kf_make_folders(const char *path, mode_t mode, struct kf_error *err)
{
    char partial[PATH_MAX];
    if (snprintf(partial, sizeof partial, "%s/", path) >= (int)sizeof partial)
        return kf_fail(err, -ENAMETOOLONG, "the folder name %.80s... is too long", path);
    struct stat info;
    if (stat(partial, &info) == 0)
        return 0;
    for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(partial, mode) < 0 && errno != EEXIST)
            return kf_fail_errno(err, "cannot make the folder %s", partial);
        *slash = '/';
    }
    return stat(partial, &info) < 0 ? kf_fail_errno(err, "cannot use the folder %s", path) : 0;
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *place)
{
    (void)info;
    if (remove(path) == 0)
        return 0;
    /* A job may leave a folder that even its owner cannot list or change. */
    if (type == FTW_DNR && chmod(path, 0700) == 0)
        return kf_remove_tree(path);
    /* The folder that holds the tree is not ours to open up. */
    if (errno != EACCES || place->level == 0)
        return -1;
    struct kf_arena arena = {0};
    bool opened = chmod(kf_path_folder(&arena, path), 0700) == 0;
    kf_arena_done(&arena);
    return opened ? kf_remove_tree(path) : -1;
}

int kf_remove_tree(const char *path)
{
    if (nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) == 0 || errno == ENOENT)
        return 0;
    return kf_negative(-errno);
}

int kf_file_lock(const char *path, bool wait, struct kf_error *err)
{
    int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return kf_fail_errno(err, "cannot open %s", path);
    if (flock(fd, LOCK_EX | (wait ? 0 : LOCK_NB)) == 0)
        return fd;
    int rc = kf_fail_errno(err, "cannot lock %s", path);
    close(fd);
    return rc;
}

bool kf_path_on_network(const char *path)
{
    /* NFS, SMB, CIFS, SMB2, Lustre, GPFS, Ceph, AFS, BeeGFS, WekaFS, PanFS */
    static const uint32_t magics[] = {0x6969,     0x517b,     0xff534d42, 0xfe534d42,
                                      0x0bd00bd0, 0x47504653, 0x00c36400, 0x5346414f,
                                      0x19830326, 0x18031977, 0xaad7aaea};
    struct statfs info;
    if (statfs(path, &info) < 0)
        return false;
    for (size_t i = 0; i < KF_COUNT(magics); i++)
        if ((uint32_t)info.f_type == magics[i])
            return true;
    return false;
}

char *kf_path_folder(struct kf_arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash)
        return kf_arena_copy(arena, ".", 1);
    return kf_arena_copy(arena, path, slash == path ? 1 : (size_t)(slash - path));
}

char *kf_path_absolute(struct kf_arena *arena, const char *folder, const char *path)
{
    const char *home = getenv("HOME");
    if (kf_text_starts(path, "~/") && home)
        return kf_arena_printf(arena, "%s%s", home, path + 1);
    if (path[0] == '/')
        return kf_arena_copy(arena, path, strlen(path));
    while (kf_text_starts(path, "./"))
        path += 2;
    char current[PATH_MAX];
    if (folder)
        folder = kf_path_absolute(arena, NULL, folder);
    else
        folder = getcwd(current, sizeof current) ? current : "";
    return kf_arena_printf(arena, kf_text_equal(path, ".") ? "%s" : "%s/%s", folder, path);
}

void kf_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}
