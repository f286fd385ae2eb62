/* Decides which of the resolver's requests may be served, and serves them. */
#include <xprof/collector/broker.h>

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <xprof/base/io.h>
#include <xprof/base/tree.h>
#include <xprof/collector/collector.h>

#include "broker/files.h"
#include "broker/i386_vdso.h"
#include "broker/jit_files.h"
#include "broker/kernel.h"
#include "broker/kernel_code.h"

#define JOIN_PATIENCE (2 * NS_PER_S)

/* These say which kernel this is, so the resolver can tell whether they fit samples of the past. */
static const char *const kernel_files[] = { KALLSYMS_PATH, KERNEL_NOTES_PATH };
static const char *const present_files[] = { MODULES_PATH, XENSYMS_PATH, RELEASE_PATH,
					     UEVENT_COUNT_PATH };

struct broker {
	int socket;
	int kernel_memory; /* or -1 */
	struct guest_window *window;
	struct guest_server guests;
	pthread_mutex_t lock; /* of listed */
	VEC(char *) listed;   /* once for each time that it was allowed */
	struct jit_processes jit;
	pthread_t thread;
	bool running;
	enum origin_time when; /* the samples were taken */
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

static bool is_among(const char *path, const char *const *paths, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (strcmp(path, paths[i]) == 0)
			return true;
	return false;
}

static struct error *open_listed(struct broker *broker, const char *path, int *fd)
{
	if (is_among(path, kernel_files, ARRAY_LEN(kernel_files)))
		return open_regular(path, fd);
	if (is_among(path, present_files, ARRAY_LEN(present_files)))
		return broker->when == ORIGIN_NOW
			       ? open_regular(path, fd)
			       : error_new("that of the recorded machine is not known");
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

static struct error *serve_present(struct broker *broker, const struct request *request, int *fd)
{
	if (broker->when != ORIGIN_NOW)
		return error_new("it ran on another machine, or earlier");
	switch (request->type) {
	case REQUEST_OPEN_MAPPED:
		return open_mapped_elf(request, fd);
	case REQUEST_COPY_VDSO:
		return copy_vdso(request, fd);
	case REQUEST_COPY_CODE:
		return copy_code(request, fd);
	case REQUEST_COPY_I386_VDSO:
		return copy_i386_vdso(fd);
	case REQUEST_MODULE_NOTE:
		return open_module_file(request->path, "notes/.note.gnu.build-id", fd);
	case REQUEST_MODULE_PLT:
		return open_module_file(request->path, "sections/.plt", fd);
	case REQUEST_KERNEL_SITE:
		return offer_kernel_site(broker->kernel_memory, request, fd);
	case REQUEST_BPF_CODE:
		return list_bpf_code(fd);
	default:
		return error_new("unknown request");
	}
}

static struct error *serve_jit_files(struct broker *broker, const struct request *request, int *fd)
{
	if (broker->when == ORIGIN_OTHER_BOOT)
		return error_new("it ran on another machine, or in another boot");
	switch (request->type) {
	case REQUEST_WATCH_PROCESS:
		return jit_processes_add(&broker->jit, request);
	case REQUEST_OPEN_PERF_MAP:
		return jit_open_perf_map(&broker->jit, request, fd);
	case REQUEST_OPEN_JITDUMP:
		return jit_open_jitdump(&broker->jit, request, fd);
	case REQUEST_DESCRIBE_PROCESS:
		return jit_describe_process(&broker->jit, request, fd);
	default:
		jit_processes_remove(&broker->jit, request->process);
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
							: serve_present(broker, request, fd);
	case REQUEST_LIST_FOLDER:
		return list_folder(broker, request->path, fd);
	case REQUEST_GUEST:
		if (!broker->guests.serve)
			return error_new("no guest is being profiled");
		return broker->guests.serve(broker->guests.context, request, broker->window, fd);
	case REQUEST_WATCH_PROCESS:
	case REQUEST_OPEN_PERF_MAP:
	case REQUEST_OPEN_JITDUMP:
	case REQUEST_DESCRIBE_PROCESS:
	case REQUEST_UNWATCH_PROCESS:
		return serve_jit_files(broker, request, fd);
	default:
		return serve_present(broker, request, fd);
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
	*broker = (struct broker){ .socket = -1,
				   .kernel_memory = -1,
				   .lock = PTHREAD_MUTEX_INITIALIZER,
				   .jit.run = { geteuid(), clock_ns(CLOCK_REALTIME_COARSE), 0 } };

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

void broker_adopt_kernel_memory(struct broker *broker, int fd)
{
	broker->kernel_memory = fd;
}

struct error *broker_start(struct broker *broker, struct guest_server guests)
{
	broker->guests = guests;

	int errnum = pthread_create(&broker->thread, NULL, run, broker);

	broker->running = !errnum;
	return errnum ? error_system(errnum, "cannot start the broker's thread") : NULL;
}

void broker_set_origin(struct broker *broker, const struct origin *origin)
{
	broker->when = origin->when;
	if (origin_is_past(origin))
		broker->jit.run = origin->run;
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
	close_fd(&broker->socket);
	close_fd(&broker->kernel_memory);
	if (broker->window)
		munmap(broker->window, sizeof(*broker->window));
	jit_processes_deinit(&broker->jit);
	vec_each(path, &broker->listed)
		free(*path);
	vec_deinit(&broker->listed);
	free(broker);
}
