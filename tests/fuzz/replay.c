/* Stands in for libFuzzer's main: runs a target once on each file of a folder. */
#include "common/file.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int main(int argc, char **argv)
{
    struct kf_arena arena = {0};
    glob_t found;
    if (argc != 2 || glob(kf_arena_printf(&arena, "%s/*", argv[1]), 0, NULL, &found) != 0) {
        fprintf(stderr, "give a folder that has inputs\n");
        return 2;
    }
    int status = 0;
    for (size_t i = 0; i < found.gl_pathc && !status; i++) {
        struct kf_bytes input;
        struct kf_error err;
        fprintf(stderr, "%s\n", found.gl_pathv[i]);
        if (kf_file_read(&arena, found.gl_pathv[i], 64 * KF_MIB, &input, &err) < 0) {
            fprintf(stderr, "%s\n", err.text);
            status = 1;
        } else {
            /* With no NUL behind it, so that reading past the end is seen. */
            uint8_t *exact = memcpy(kf_alloc(input.size), input.data, input.size);
            LLVMFuzzerTestOneInput(exact, input.size);
            free(exact);
        }
    }
    globfree(&found);
    kf_arena_done(&arena);
    return status;
}
