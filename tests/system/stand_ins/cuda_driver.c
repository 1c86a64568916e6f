/* Stands in for libcuda.so.1 on a host with NVSwitch. It gives error 802 while the file `unready`
 * is beside it, as the real one does until Fabric Manager is up. */
#include <dlfcn.h>
#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

int cuInit(unsigned flags)
{
    static const char here;
    char library[4096], path[4200];
    Dl_info info;
    if (flags || !dladdr(&here, &info))
        return 1;
    snprintf(library, sizeof library, "%s", info.dli_fname);
    snprintf(path, sizeof path, "%s/unready", dirname(library));
    return access(path, F_OK) == 0 ? 802 : 0;
}
