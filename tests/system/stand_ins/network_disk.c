/* Preloaded, it makes every file system look like NFS. */
#include <sys/vfs.h>

int statfs(const char *file, struct statfs *buf)
{
    (void)file;
    *buf = (struct statfs){.f_type = 0x6969};
    return 0;
}
