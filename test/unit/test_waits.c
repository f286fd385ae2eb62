/* What a task waits for, by stacks as Linux has them. */
#include <xprof/stream/waits.h>

#include "testing.h"

/* The innermost function comes first. */
#define KIND_OF(...) kind_of((const char *const[]){ "__schedule", "schedule", __VA_ARGS__, NULL })

static enum wait_kind kind_of(const char *const *stack)
{
	enum wait_kind kind = WAIT_NONE;

	while (!kind && *stack)
		kind = wait_in_function(*stack++);
	return kind ?: WAIT_OTHER;
}

static void vfork_waits_for_a_child(void **state)
{
	(void)state;
	assert_int_equal(KIND_OF("schedule_timeout", "wait_for_completion_state", "kernel_clone",
				 "__x64_sys_vfork"),
			 WAIT_CHILD);
	assert_int_equal(KIND_OF("schedule_timeout", "wait_for_completion_killable", "_do_fork"),
			 WAIT_CHILD);
}

static void the_rest_of_a_fork_does_not(void **state)
{
	(void)state;
	assert_int_equal(KIND_OF("synchronize_rcu", "copy_process.part.0", "_do_fork"), WAIT_OTHER);
	assert_int_equal(KIND_OF("ptrace_stop", "ptrace_notify", "kernel_clone"), WAIT_OTHER);
	assert_int_equal(KIND_OF("down_write_killable", "dup_mm", "copy_process", "kernel_clone"),
			 WAIT_LOCK);
}

static void only_do_wait_itself_waits_for_a_child(void **state)
{
	(void)state;
	assert_int_equal(KIND_OF("do_wait"), WAIT_CHILD);
	assert_int_equal(KIND_OF("do_wait.isra.0"), WAIT_CHILD);
	assert_int_equal(KIND_OF("do_wait_intr_irq", "timerfd_read", "vfs_read"), WAIT_TIMER);
	assert_int_equal(KIND_OF("do_wait_intr_irq", "eventfd_read", "vfs_read"), WAIT_OTHER);
	assert_int_equal(KIND_OF("do_wait_for_common", "wait_for_completion_io"), WAIT_DISK);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(vfork_waits_for_a_child),
		cmocka_unit_test(the_rest_of_a_fork_does_not),
		cmocka_unit_test(only_do_wait_itself_waits_for_a_child),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
