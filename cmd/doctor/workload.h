/* The self-test's workload: 60%, 30% and 10% of its time in three functions. */
#pragma once

#include <xprof/base/error.h>

/* Starts it in a child, which ends after 2.5 s on a CPU, or with its parent. */
MUST_CHECK struct error *workload_start(pid_t *pid);
void workload_stop(pid_t *pid);

/* workload.list exports these, so that a stripped xprof still has their names. */
void self_test_60(uint64_t steps);
void self_test_30(uint64_t steps);
void self_test_10(uint64_t steps);
void self_test_round(uint64_t unit);
_Noreturn void self_test_loop(void);
