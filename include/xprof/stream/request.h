/*
 * What the resolver may ask of the collector's broker, over a SOCK_SEQPACKET socket. The resolver
 * can open nothing itself, and the broker trusts nothing that it asks.
 */
#pragma once

#include <xprof/base/buffer.h>
#include <xprof/base/error.h>
#include <xprof/stream/guest_request.h>
#include <xprof/stream/message.h>

#define KALLSYMS_PATH "/proc/kallsyms"
#define MODULES_PATH "/proc/modules"
#define KERNEL_NOTES_PATH "/sys/kernel/notes"
#define XENSYMS_PATH "/proc/xen/xensyms"
#define RELEASE_PATH "/proc/sys/kernel/osrelease"
#define UEVENT_COUNT_PATH "/sys/kernel/uevent_seqnum"

#define JITDUMP_PATTERN "jit-*.dump"

enum request_type {
	REQUEST_OPEN_LISTED, /* path: one of the above, or one that the collector has announced */
	REQUEST_OPEN_MAPPED, /* task, address, size, path, route: only ELF, or a packed module */
	REQUEST_GUEST,	     /* guest: the answer comes in the window */
	REQUEST_LIST_FOLDER, /* path, announced or of modules or /boot: as list_tree gives it */
	REQUEST_MODULE_NOTE, /* path, a module's name: its build id's note */
	REQUEST_MODULE_PLT,  /* the same: the address of its stubs, as text */
	REQUEST_BPF_CODE,    /* an array of struct bpf_extent */
	REQUEST_COPY_VDSO,   /* task, address, size */
	REQUEST_COPY_I386_VDSO,
	REQUEST_COPY_CODE,   /* task, address, size: at most a page, of executable memory */
	REQUEST_KERNEL_SITE, /* address and size of a function, and site: a struct code_site */

	/* For a process with a JIT. Its files may appear only as it ends. */
	REQUEST_WATCH_PROCESS,	  /* process, task */
	REQUEST_OPEN_PERF_MAP,	  /* process; fails with ENOENT if it has none */
	REQUEST_OPEN_JITDUMP,	  /* process, and as for REQUEST_OPEN_MAPPED */
	REQUEST_DESCRIBE_PROCESS, /* process: a struct process_facts */
	REQUEST_UNWATCH_PROCESS,  /* process */
};

/* The ways to a file that a task has mapped, surest first. */
enum route {
	ROUTE_MAP_FILES,
	ROUTE_TASK_ROOT,
	ROUTE_EXECUTABLE,
	ROUTE_DESCRIPTOR, /* one that the task has open: a memfd, or a deleted file */
	ROUTE_OWN_ROOT,
	ROUTE_COUNT,
};

struct request {
	uint32_t type;
	uint32_t route;
	uint32_t process, task;
	uint64_t address;
	uint64_t size;
	struct {
		uint32_t offset;
		bool is_return;
	} site;
	struct guest_request guest;
	char path[MESSAGE_PATH_BYTES];
};

#define JVM_FRAME_POINTERS "-XX:+PreserveFramePointer"

enum option_state {
	OPTION_UNKNOWN,
	OPTION_ABSENT,
	OPTION_GIVEN,
};

struct process_facts {
	uint32_t own_pid; /* as its container numbers it */
	uint32_t user;
	uint32_t jvm_frame_pointers; /* an option_state */
};

/* A function of a loaded BPF program. */
struct bpf_extent {
	uint64_t address, size;
	uint64_t loaded_at;
};

/* The resolver's end. */
struct broker_link {
	int socket;
	const struct guest_window *window;
};

/* fd is NULL for a request that opens nothing. */
MUST_CHECK struct error *broker_ask(const struct broker_link *link, const struct request *request,
				    int *fd);
MUST_CHECK struct error *broker_open_listed(const struct broker_link *link, const char *path,
					    int *fd);

/* Both append the contents of the file that is given. More than limit bytes is an error. */
MUST_CHECK struct error *broker_read(const struct broker_link *link, const struct request *request,
				     size_t limit, struct buffer *out);
MUST_CHECK struct error *broker_read_listed(const struct broker_link *link, const char *path,
					    size_t limit, struct buffer *out);

/* The broker's end. Consumes error; fd may be -1. False if the resolver has gone. */
bool broker_reply(int socket, struct error *error, int fd);

/* The second half of broker_ask: takes what broker_reply has sent. */
MUST_CHECK struct error *broker_receive(int socket, int *fd);
