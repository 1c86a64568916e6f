/* Finds the processes that an earlier agent left behind when it was killed with its supervisors.
 *
 * Every descendant of an agent carries a mark: its limit on file locks, which Linux stores and
 * passes on but has not enforced since 2.4. Unlike a variable, a descriptor or a session, it
 * survives `env -i`, `setsid` and a daemon's start, and unlike a cgroup it needs no privilege. */
#pragma once

/* Kills all that carries the mark of this lock file, and then marks this process. The caller must
 * hold the lock, which proves that no live agent has that mark. */
void kf_leftovers_kill(int lock_fd);
