/* xprof doctor --self-test: checks xprof's answers on this host against known truth. */
#pragma once

#include <xprof/base/error.h>

struct self_test {
	uint64_t deadline; /* by the monotonic clock */
	unsigned int passed, failed;
};

enum check_result {
	CHECK_FAILED = false,
	CHECK_PASSED = true,
	CHECK_SKIPPED,
};

/* Prints one line. It must hold nothing of a guest's, nor this host's name. */
PRINTF(4)
void self_test_tell(struct self_test *test, enum check_result result, const char *subject,
		    const char *format, ...);

void self_test_workload(struct self_test *test);
void self_test_guests(struct self_test *test);

/* Returns the exit status. */
int self_test_run(void);
