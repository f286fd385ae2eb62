#include <xprof/collector.h>

#include <elf.h>
#include <errno.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/vfs.h>

#include <xprof/intern.h>
#include <xprof/io.h>

static const char *const system_files[] = { KALLSYMS_PATH, MODULES_PATH, KERNEL_NOTES_PATH,
					    XENSYMS_PATH };

struct broker {
	int socket;
	struct guest_window *window;
	struct guest_server guests;
	pthread_mutex_t lock; /* of listed */
	struct intern listed;
	pthread_t thread;
	bool running;
	bool left_this_boot;
	int substitutes[ARRAY_LEN(system_files)];
};

static struct error *open_listed(struct broker *broker, const char *path, int *fd)
{
	for (size_t i = 0; broker->left_this_boot && i < ARRAY_LEN(system_files); i++) {
		char link[32];

		if (strcmp(path, system_files[i]) != 0)
			continue;
		if (broker->substitutes[i] < 0)
			return error_new("that of the recorded machine is not known");
		snprintf(link, sizeof(link), "/proc/self/fd/%d", broker->substitutes[i]);
		return open_regular(link, fd);
	}

	pthread_mutex_lock(&broker->lock);
	bool listed = intern_find(&broker->listed, path, strlen(path));

	pthread_mutex_unlock(&broker->lock);
	return listed ? open_regular(path, fd)
		      : error_new("the collector does not offer this file");
}

/* Reading one of these can take data away from its owner, or wait for ever. */
static bool is_kernel_interface(int fd)
{
	struct statfs system;

	return fstatfs(fd, &system) < 0 || system.f_type == PROC_SUPER_MAGIC ||
	       system.f_type == SYSFS_MAGIC || system.f_type == DEBUGFS_MAGIC ||
	       system.f_type == TRACEFS_MAGIC || system.f_type == XENFS_SUPER_MAGIC;
}

static struct error *open_mapped(const struct request *request, int *fd)
{
	char path[MESSAGE_PATH_BYTES + 64];
	char magic[SELFMAG] = "";
	size_t got;

	if (request->route == ROUTE_MAP_FILES)
		snprintf(path, sizeof(path), "/proc/%u/map_files/%" PRIx64 "-%" PRIx64,
			 request->task, request->address, request->address + request->size);
	else if (request->route == ROUTE_TASK_ROOT)
		snprintf(path, sizeof(path), "/proc/%u/root/%s", request->task, request->path);
	else if (request->route == ROUTE_EXECUTABLE)
		snprintf(path, sizeof(path), "/proc/%u/exe", request->task);
	else
		SET_TEXT(path, request->path);

	TRY(open_regular(path, fd));
	if (!is_kernel_interface(*fd))
		TRY(read_at(*fd, 0, magic, sizeof(magic), &got));
	return memcmp(magic, ELFMAG, SELFMAG) == 0 ? NULL : error_new("not an ELF file");
}

static struct error *serve(struct broker *broker, const struct request *request, int *fd)
{
	switch (request->type) {
	case REQUEST_OPEN_LISTED:
		return open_listed(broker, request->path, fd);
	case REQUEST_OPEN_MAPPED:
		if (broker->left_this_boot && request->route != ROUTE_OWN_ROOT)
			return error_new("its process is not on this machine");
		return open_mapped(request, fd);
	case REQUEST_GUEST:
		if (!broker->guests.serve)
			return error_new("no guest is being profiled");
		return broker->guests.serve(broker->guests.context, request, broker->window, fd);
	default:
		return error_new("unknown request");
	}
}

static void *run(void *argument)
{
	struct broker *broker = argument;

	for (;;) {
		struct request request = { 0 };
		AUTO_CLOSE int fd = -1;

		if (TEMP_FAILURE_RETRY(recv(broker->socket, &request, sizeof(request), 0)) <= 0)
			return NULL;
		request.path[sizeof(request.path) - 1] = '\0';

		struct error *error = serve(broker, &request, &fd);

		if (!broker_reply(broker->socket, error, fd))
			return NULL;
	}
}

DEFINE_CLEANUP(broker)

struct error *broker_create(struct broker **out, struct broker_link *link)
{
	CLEANUP(broker_destroyp) struct broker *broker = malloc(sizeof(*broker));
	int ends[2];

	TRY_ALLOC(broker);
	*broker = (struct broker){ .socket = -1, .lock = PTHREAD_MUTEX_INITIALIZER };
	for (size_t i = 0; i < ARRAY_LEN(system_files); i++)
		TRY(broker_allow(broker, system_files[i]));

	void *window = mmap(NULL, sizeof(*broker->window), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	TRY_ALLOC(window != MAP_FAILED);
	broker->window = window;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_system(errno, "cannot make the broker's socket");
	broker->socket = ends[0];
	*link = (struct broker_link){ ends[1], window };
	*out = TAKE(broker);
	return NULL;
}

struct error *broker_allow(struct broker *broker, const char *path)
{
	pthread_mutex_lock(&broker->lock);
	uint32_t id = intern_add_string(&broker->listed, path);

	pthread_mutex_unlock(&broker->lock);
	return id ? NULL : error_no_memory();
}

struct error *broker_start(struct broker *broker, struct guest_server guests)
{
	broker->guests = guests;

	int errnum = pthread_create(&broker->thread, NULL, run, broker);

	broker->running = !errnum;
	return errnum ? error_system(errnum, "cannot start the broker's thread") : NULL;
}

void broker_leave_this_boot(struct broker *broker)
{
	broker->left_this_boot = true;
	for (size_t i = 0; i < ARRAY_LEN(system_files); i++)
		broker->substitutes[i] = -1;
}

void broker_substitute(struct broker *broker, const char *system_path, int fd)
{
	for (size_t i = 0; i < ARRAY_LEN(system_files); i++)
		if (strcmp(system_path, system_files[i]) == 0)
			broker->substitutes[i] = fd;
}

void broker_destroy(struct broker *broker)
{
	if (!broker)
		return;
	if (broker->running) {
		shutdown(broker->socket, SHUT_RDWR);
		pthread_join(broker->thread, NULL);
	}
	for (size_t i = 0; broker->left_this_boot && i < ARRAY_LEN(system_files); i++)
		close_fd(&broker->substitutes[i]);
	close_fd(&broker->socket);
	if (broker->window)
		munmap(broker->window, sizeof(*broker->window));
	intern_deinit(&broker->listed);
	free(broker);
}
