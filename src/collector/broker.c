#include <xprof/collector/collector.h>

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <xprof/base/io.h>
#include <xprof/base/tree.h>

#include "broker/files.h"
#include "broker/i386_vdso.h"
#include "broker/kernel.h"
#include "broker/watched.h"

#define JOIN_PATIENCE (2 * NS_PER_S)

static const char *const system_files[] = { KALLSYMS_PATH, MODULES_PATH, KERNEL_NOTES_PATH,
					    XENSYMS_PATH,  RELEASE_PATH, UEVENT_COUNT_PATH };

struct broker {
	int socket;
	struct guest_window *window;
	struct guest_server guests;
	pthread_mutex_t lock; /* of listed */
	VEC(char *) listed;   /* once for each time that it was allowed */
	struct watched_set watched;
	pthread_t thread;
	bool running;
	bool left_this_boot;
	int substitutes[ARRAY_LEN(system_files)];
};

static bool is_listed(struct broker *broker, const char *path)
{
	pthread_mutex_lock(&broker->lock);
	bool listed = false;

	vec_each(each, &broker->listed)
		listed |= strcmp(*each, path) == 0;
	pthread_mutex_unlock(&broker->lock);
	return listed;
}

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
	return is_listed(broker, path) ? open_regular(path, fd)
				       : error_new("the collector does not offer this file");
}

static bool is_system_folder(const char *path)
{
	static const char *const tops[] = { "/lib/modules/", "/usr/lib/debug/" };

	for (size_t i = 0; i < ARRAY_LEN(tops); i++)
		if (strncmp(path, tops[i], strlen(tops[i])) == 0)
			return !strstr(path, "..");
	return strcmp(path, "/boot") == 0;
}

static struct error *list_folder(struct broker *broker, const char *path, int *fd)
{
	AUTO_BUFFER struct buffer paths = { 0 };

	if (!is_system_folder(path) && !is_listed(broker, path))
		return error_new("the collector does not offer this folder");
	list_tree(path, &paths);
	return offer_bytes(&paths, fd);
}

static struct error *serve_this_boot(struct broker *broker, const struct request *request, int *fd)
{
	if (broker->left_this_boot)
		return error_new("it ran on another machine, or earlier");
	switch (request->type) {
	case REQUEST_OPEN_MAPPED:
		return open_mapped_elf(request, fd);
	case REQUEST_COPY_VDSO:
		return copy_vdso(request, fd);
	case REQUEST_COPY_I386_VDSO:
		return copy_i386_vdso(fd);
	case REQUEST_MODULE_NOTE:
		return open_module_note(request->path, fd);
	case REQUEST_BPF_CODE:
		return list_bpf_code(fd);
	default:
		return error_new("unknown request");
	}
}

static struct error *serve_code_files(struct broker *broker, const struct request *request, int *fd)
{
	if (broker->left_this_boot && !broker->watched.run.ended)
		return error_new("it ran on another machine, or in another boot");
	switch (request->type) {
	case REQUEST_WATCH_PROCESS:
		return watched_add(&broker->watched, request);
	case REQUEST_OPEN_PERF_MAP:
		return watched_open_perf_map(&broker->watched, request, fd);
	case REQUEST_OPEN_JITDUMP:
		return watched_open_jitdump(&broker->watched, request, fd);
	default:
		watched_remove(&broker->watched, request->process);
		return NULL;
	}
}

static struct error *serve(struct broker *broker, const struct request *request, int *fd)
{
	switch (request->type) {
	case REQUEST_OPEN_LISTED:
		return open_listed(broker, request->path, fd);
	case REQUEST_OPEN_MAPPED:
		return request->route == ROUTE_OWN_ROOT ? open_mapped_elf(request, fd)
							: serve_this_boot(broker, request, fd);
	case REQUEST_LIST_FOLDER:
		return list_folder(broker, request->path, fd);
	case REQUEST_GUEST:
		if (!broker->guests.serve)
			return error_new("no guest is being profiled");
		return broker->guests.serve(broker->guests.context, request, broker->window, fd);
	case REQUEST_WATCH_PROCESS:
	case REQUEST_OPEN_PERF_MAP:
	case REQUEST_OPEN_JITDUMP:
	case REQUEST_UNWATCH_PROCESS:
		return serve_code_files(broker, request, fd);
	default:
		return serve_this_boot(broker, request, fd);
	}
}

static void *run(void *argument)
{
	struct broker *broker = argument;

	error_destroy(privileges_keep(PRIVILEGES_TO_READ));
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
	*broker =
		(struct broker){ .socket = -1,
				 .lock = PTHREAD_MUTEX_INITIALIZER,
				 .watched.run = { geteuid(), clock_ns(CLOCK_REALTIME_COARSE), 0 } };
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
	char *copy = strdup(path);

	pthread_mutex_lock(&broker->lock);
	bool fits = copy && vec_push(&broker->listed, copy);

	pthread_mutex_unlock(&broker->lock);
	if (fits)
		return NULL;
	free(copy);
	return error_no_memory();
}

void broker_disallow(struct broker *broker, const char *path)
{
	pthread_mutex_lock(&broker->lock);
	vec_each(each, &broker->listed) {
		if (strcmp(*each, path) == 0) {
			free(*each);
			*each = broker->listed.data[--broker->listed.len];
			break;
		}
	}
	pthread_mutex_unlock(&broker->lock);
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

void broker_offer_code_files(struct broker *broker, struct past_run run)
{
	broker->watched.run = run;
}

void broker_destroy(struct broker *broker)
{
	if (!broker)
		return;
	if (broker->running) {
		shutdown(broker->socket, SHUT_RDWR);

		struct timespec limit = ns_timespec(clock_ns(CLOCK_REALTIME) + JOIN_PATIENCE);

		/* It is stuck in a stalled file system, and may yet touch all of this. */
		if (pthread_timedjoin_np(broker->thread, NULL, &limit) != 0)
			return;
	}
	for (size_t i = 0; broker->left_this_boot && i < ARRAY_LEN(system_files); i++)
		close_fd(&broker->substitutes[i]);
	close_fd(&broker->socket);
	if (broker->window)
		munmap(broker->window, sizeof(*broker->window));
	watched_deinit(&broker->watched);
	vec_each(path, &broker->listed)
		free(*path);
	vec_deinit(&broker->listed);
	free(broker);
}
