/* A Linux guest's table of pids, which leads to many threads at once, as no list does. */
#pragma once

#include "vcpu/task_copy.h"

#define PIDS_PER_LEAF 64

/*
 * Gives the tasks of the leaf that has that pid, with 0 where there is none or it cannot be read.
 * Returns the pid to go on from, which at the table's end is LINUX_PID_LIMIT or more.
 */
uint32_t pid_table_read(const struct vcpu_view *view, uint32_t pid, uint64_t tasks[PIDS_PER_LEAF]);
