/*
 * Preloaded into xprof record -a -g, it stands in for the perf events of a machine with many CPUs.
 * MANY_CPUS is "CPUS BURSTS PAUSE_US". Each burst is what those CPUs write in 2 ms at 1,000 Hz.
 *
 * The samples are copies of this library's own stacks. Sample n has the tid FIRST_TID + path, where
 * path is n % PATHS, and below walk() it has 10 + path % 31 frames: zero() or one() for each bit of
 * the path, lowest first and round again. When all have been taken, the file "replayed" appears.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "perf_hook.h"

#define MAX_FDS 8192
#define PATH_BITS 10
#define PATHS (1 << PATH_BITS)
#define FIRST_TID 5000000
#define SAMPLES_IN_BURST 2
#define PAGE 4096
#define COPY_BYTES 16384
#define ENVIRONMENT_BYTES 4096
#define REAL(name) ((typeof(&(name)))dlsym(RTLD_NEXT, #name))

static struct event {
	int is_open, is_sampler;
	struct perf_event_mmap_page *control;
	uint64_t size;
} events[MAX_FDS];

static struct copy {
	gregset_t registers;
	uint64_t size;
	char bytes[COPY_BYTES];
} copies[PATHS];

static long cpus, bursts, pause_us;
static char *stack_top;
/* It lies above a thread's frames, as the environment does above a program's. */
static __thread char environment[ENVIRONMENT_BYTES] __attribute__((used));

__attribute__((constructor)) static void prepare(void)
{
	char *text = getenv("MANY_CPUS");

	if (!text)
		abort();
	cpus = strtol(text, &text, 10);
	bursts = strtol(text, &text, 10);
	pause_us = strtol(text, &text, 10);
}

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

__attribute__((noinline)) static void leaf(struct copy *copy)
{
	static ucontext_t context;

	getcontext(&context);
	memcpy(copy->registers, context.uc_mcontext.gregs, sizeof(copy->registers));

	const char *sp = (const char *)copy->registers[REG_RSP]; /* NOLINT(performance-*) */

	copy->size = (uint64_t)(stack_top - sp);
	memcpy(copy->bytes, sp, copy->size);
}

static void zero(int path, int depth);
static void one(int path, int depth);

__attribute__((always_inline)) static inline void step(int path, int depth)
{
	if (depth == 10 + path % 31)
		leaf(&copies[path]);
	else if (path >> depth % PATH_BITS & 1)
		one(path, depth + 1);
	else
		zero(path, depth + 1);
}

__attribute__((noinline)) static void zero(int path, int depth)
{
	volatile char locals[48] = { 0 };

	step(path, depth + locals[0]);
}

__attribute__((noinline)) static void one(int path, int depth)
{
	volatile char locals[96] = { 0 };

	step(path, depth + locals[0]);
}

__attribute__((noinline)) static void walk(int path)
{
	step(path, 0);
}

static void put(const struct event *event, uint64_t position, const void *bytes, uint64_t size)
{
	char *data = (char *)event->control + PAGE;
	const uint64_t at = position % event->size;
	const uint64_t first = size < event->size - at ? size : event->size - at;

	memcpy(data + at, bytes, first);
	memcpy(data, (const char *)bytes + first, size - first);
}

static void write_sample(const struct event *event, uint64_t pid, long path)
{
	/* perf's order, without the flags and the segments. */
	static const int order[] = { REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RSI, REG_RDI,
				     REG_RBP, REG_RSP, REG_RIP, REG_R8,	 REG_R9,  REG_R10,
				     REG_R11, REG_R12, REG_R13, REG_R14, REG_R15 };
	const struct copy *copy = &copies[path];
	const uint64_t head = event->control->data_head, size = 65528;
	uint64_t words[32] = { PERF_RECORD_SAMPLE | (uint64_t)PERF_RECORD_MISC_USER << 32 |
				       size << 48,
			       (uint64_t)copy->registers[REG_RIP],
			       pid | (uint64_t)(FIRST_TID + path) << 32,
			       now(),
			       0, /* no chain */
			       PERF_SAMPLE_REGS_ABI_64 };
	size_t count = 6;

	for (size_t i = 0; i < sizeof(order) / sizeof(*order); i++)
		words[count++] = (uint64_t)copy->registers[order[i]];
	words[count] = size - (count + 2) * sizeof(*words);
	count++;
	while (head + size - __atomic_load_n(&event->control->data_tail, __ATOMIC_ACQUIRE) >
	       event->size)
		usleep(1000);
	put(event, head, words, count * sizeof(*words));
	put(event, head + count * sizeof(*words), copy->bytes, copy->size);
	put(event, head + size - sizeof(*words), &copy->size, sizeof(*words));
	__atomic_store_n(&event->control->data_head, head + size, __ATOMIC_RELEASE);
}

static void *replay(void *unused)
{
	const uint64_t pid = (uint64_t)getpid();
	pthread_attr_t attr;
	size_t size;
	long count = 0;

	pthread_setname_np(pthread_self(), "replay");
	pthread_getattr_np(pthread_self(), &attr);
	pthread_attr_getstack(&attr, (void **)&stack_top, &size);
	pthread_attr_destroy(&attr);
	stack_top += size;
	for (int path = 0; path < PATHS; path++)
		walk(path);
	for (long burst = 0; burst < bursts; burst++) {
		int last = 0;

		for (int round = 0; round < SAMPLES_IN_BURST; round++)
			for (int fd = 0; fd < MAX_FDS; fd++)
				if (events[fd].is_sampler && events[fd].control)
					write_sample(&events[last = fd], pid, count++ % PATHS);
		eventfd_write(last, 1);
		do
			usleep((useconds_t)pause_us);
		while (__atomic_load_n(&events[last].control->data_tail, __ATOMIC_ACQUIRE) !=
		       events[last].control->data_head);
	}
	fclose(fopen("replayed", "w"));
	return unused;
}

static struct event *event_of(int fd)
{
	return fd >= 0 && fd < MAX_FDS && events[fd].is_open ? &events[fd] : NULL;
}

static long open_event(struct perf_call call)
{
	const int fd = eventfd(0, EFD_CLOEXEC);

	if (fd >= 0 && fd < MAX_FDS)
		events[fd] = (struct event){ .is_open = 1,
					     .is_sampler = call.attr.sample_stack_user != 0 };
	return fd;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved */
void *mmap(void *address, size_t size, int access, int flags, int fd, off_t offset)
{
	struct event *event = event_of(fd);

	if (!event)
		return REAL(mmap)(address, size, access, flags, fd, offset);
	event->size = size - PAGE;
	event->control = REAL(mmap)(NULL, size, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return event->control;
}

int ioctl(int fd, unsigned long request, void *argument);
int ioctl(int fd, unsigned long request, void *argument)
{
	static long enabled;
	pthread_t thread;

	if (!event_of(fd))
		return REAL(ioctl)(fd, request, argument);
	if (request == PERF_EVENT_IOC_ENABLE && events[fd].is_sampler && ++enabled == cpus &&
	    pthread_create(&thread, NULL, replay, NULL) == 0)
		pthread_detach(thread);
	return 0;
}

/* perf's wake-up is used up by being seen. */
int epoll_ctl(int epoll, int operation, int fd, struct epoll_event *watch)
{
	if (watch && event_of(fd))
		watch->events |= EPOLLET;
	return REAL(epoll_ctl)(epoll, operation, fd, watch);
}

ssize_t read(int fd, void *bytes, size_t size)
{
	static typeof(&read) real;
	const uint64_t values[] = { 0, now(), now(), 0 }; /* count, enabled, running and lost */

	real = real ?: REAL(read);
	if (!event_of(fd))
		return real(fd, bytes, size);
	memcpy(bytes, values, sizeof(values));
	return sizeof(values);
}

int close(int fd)
{
	if (event_of(fd))
		events[fd] = (struct event){ 0 };
	return REAL(close)(fd);
}

long sysconf(int name)
{
	if (name == _SC_NPROCESSORS_ONLN)
		return cpus;
	/* A GiB for each CPU. */
	return name == _SC_PHYS_PAGES ? cpus * (1 << 30) / PAGE : REAL(sysconf)(name);
}

int sched_getaffinity(pid_t pid, size_t size, cpu_set_t *set)
{
	(void)pid;
	CPU_ZERO_S(size, set);
	for (size_t cpu = 0; cpu < (size_t)cpus; cpu++)
		CPU_SET_S(cpu, size, set);
	return 0;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
