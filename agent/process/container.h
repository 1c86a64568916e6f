/* Runs a supervisor's order in a container.
 *
 * The container's first process is this program, as a second supervisor. It connects to a socket in
 * the state folder, and is given the job's three streams and the order. So no runtime need pass on
 * descriptors, variables or an exit status.
 *
 * 1. The container ends when that connection does, whoever is killed.
 * 2. The outer supervisor answers only once the container has been removed.
 * 3. A command starts only if the slot's GPU can be seen from inside. */
#pragma once

#include "agent/process/supervise.h"

/* Gives how the command ended. `signals` is readable when a child has ended, and `kill_all` leaves
 * none. */
struct kf_process_end kf_container_run(struct kf_arena *arena, struct kf_order order, int signals,
                                       void (*kill_all)(int signals));

/* In the container: takes the streams, and the supervisor's descriptor. `gpu_id` may be empty. */
int kf_container_enter(const char *socket_path, const char *gpu_id);
/* In the container: prints its kf_image_contents for the kf_stack in this JSON. */
int kf_container_survey(const char *stack);

/* The words that start this very program in any image, from copies in the state folder. */
int kf_container_program(struct kf_arena *arena, const char *folder, const char *library_path,
                         struct kf_strings *ret, struct kf_error *err);
