/* Preloaded, it adds a byte to the file SQLITE_STEPS for each 1,000 steps of SQLite's machine. */
#include <dlfcn.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int tally;

static int count(void *context)
{
    (void)context;
    return write(tally, ".", 1) != 1;
}

int sqlite3_open_v2(const char *filename, sqlite3 **ppDb, int flags, const char *zVfs)
{
    __typeof__(sqlite3_open_v2) *real;
    void *symbol = dlsym(RTLD_NEXT, "sqlite3_open_v2");
    const char *path = getenv("SQLITE_STEPS");
    memcpy(&real, &symbol, sizeof real);
    int rc = real(filename, ppDb, flags, zVfs);
    if (rc == SQLITE_OK && path) {
        tally = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
        sqlite3_progress_handler(*ppDb, 1000, count, NULL);
    }
    return rc;
}
