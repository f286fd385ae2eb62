/* The one list of Linux's functions that wait, by what for, for the host and for guests. */
#include <xprof/stream/waits.h>

/* Each is how names begin, once their leading underscores are gone. A dot also ends a name. */
#define NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })

static const struct {
	const char *name;
	const char *const *functions;
} kinds[WAIT_KIND_COUNT] = {
	/* Whatever else sleeps below the callers of wait_for_vfork_done, which is mostly inlined.
	 */
	[WAIT_OTHER] = { "other", NAMES("copy_process", "ptrace_stop") },
	[WAIT_DISK] = { "disk", NAMES("io_schedule", "folio_wait", "folio_lock", "wait_on_page",
				      "lock_page", "wait_on_buffer", "bit_wait_io",
				      "wait_for_completion_io", "blk_", "blkdev_", "submit_bio",
				      "rq_qos_wait", "balance_dirty_pages",
				      "wb_wait_for_completion", "vfs_fsync", "do_fsync",
				      "ksys_sync", "jbd2_", "wait_transaction_locked", "xlog_",
				      "xfs_buf_iowait", "iomap_dio_rw", "read_events") },
	[WAIT_NETWORK] = { "network", NAMES("sk_", "skb_", "sock_", "inet_", "inet6_", "tcp_",
					    "udp_", "unix_", "rpc_wait") },
	[WAIT_LOCK] = { "lock", NAMES("futex_", "do_futex", "mutex_lock", "rt_mutex_", "rwsem_",
				      "percpu_rwsem_", "down_", "lock_sock", "locks_lock_",
				      "flock_lock_", "fcntl_setlk", "do_semtimedop") },
	[WAIT_TIMER] = { "timer", NAMES("do_nanosleep", "hrtimer_nanosleep", "common_nsleep",
					"msleep", "usleep_range", "timerfd_read") },
	[WAIT_RUNNABLE] = { "runnable", NULL },
	[WAIT_POLL] = { "poll", NAMES("ep_poll", "do_epoll_wait", "do_poll", "do_sys_poll",
				      "do_select", "core_sys_select", "poll_schedule_timeout") },
	[WAIT_PIPE] = { "pipe", NAMES("pipe_", "anon_pipe_", "fifo_") },
	[WAIT_CHILD] = { "child", NAMES("do_wait.", "kernel_wait", "wait_for_vfork_done",
					"kernel_clone", "do_fork") },
};

static const char *const *const scheduler =
	NAMES("schedule", "io_schedule", "preempt_schedule", "context_switch", "finish_task_switch",
	      "prepare_task_switch", "switch_to", "perf_sw_event", "perf_event_task_sched");

static bool begins_with(const char *name, const char *start)
{
	for (; *start && *name == *start; start++)
		name++;
	return !*start || (!*name && *start == '.');
}

static bool is_among(const char *name, const char *const *starts)
{
	name += strspn(name, "_");
	for (; starts && *starts; starts++)
		if (begins_with(name, *starts))
			return true;
	return false;
}

const char *wait_name(enum wait_kind kind)
{
	return kinds[kind].name;
}

enum wait_kind wait_in_function(const char *name)
{
	for (enum wait_kind kind = 0; kind < WAIT_KIND_COUNT; kind++)
		if (is_among(name, kinds[kind].functions))
			return kind;
	return WAIT_NONE;
}

bool is_scheduler_function(const char *name)
{
	return is_among(name, scheduler);
}
