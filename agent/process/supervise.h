/* What the agent and a supervisor say to each other, over the packet socket on descriptor 3.
 *
 *   supervise commands     runs each kf_order that it is sent, on its own stdout and stderr
 *   supervise worker PID   watches a child that it already has, then exits
 *   supervise remove PATH  removes a tree, which may take long; it has no socket
 *   supervise sha256 PATH  prints a file's hash, which may take long too; it runs as a command
 *   supervise cuda         says by its exit status whether CUDA is ready; so does this one
 *   supervise inside SOCKET GPU, and supervise survey STACK, run in a container: container.h
 *
 * It sends a kf_process_end once the process and all that it started are gone. When the agent shuts
 * its side, or dies, it kills them all first. Until then, a packet of one byte is a signal for the
 * process and the group that it leads. */
#pragma once

#include "lib/host/launcher.h"
#include "proto/codec/pack.h"

#define KF_SUPERVISOR_FD 3
#define KF_EXIT_CUDA_NOT_READY 80
#define KF_MAX_ORDER (512 * KF_KIB)

struct kf_order {
    struct kf_strings command, variables;
    const char *folder;
    bool joined;   /* its stderr is its stdout */
    bool inherits; /* it also gets the supervisor's variables, which are an image's */
    struct kf_container container;
};
extern const struct kf_table kf_order_table;
struct kf_order kf_order_of(struct kf_invocation launch);

/* Sent as it is: both sides are one executable. */
struct kf_process_end {
    int start_error; /* an errno, if it could not be started */
    int status;      /* as from wait */
    double wall_ms;
    bool container_failed; /* so nothing else is known */
};

/* The monotonic clock with fractions of a millisecond, for timing jobs. */
double kf_precise_ms(void);

/* The hidden command `kfleet supervise ARGS...`, which the agent starts for each slot. argv holds
 * only the ARGS. Gives the exit status. */
int kf_supervise_main(int argc, char **argv);
