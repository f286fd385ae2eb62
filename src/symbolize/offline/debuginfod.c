/* Downloads through libdebuginfod within time limits, and checks each file's build id. */
#include "debuginfod.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include <xprof/base/io.h>
#include <xprof/base/parse.h>

#define LIBRARY "libdebuginfod.so.1"
#define SILENCE_SECONDS 15
#define TOTAL_SECONDS 300
/* Until a server answers, the library reports its rounds of waiting in place of bytes. */
#define ROUNDS_MAX 65536

typedef int progress_callback(void *handle, long done, long total);
typedef int finder(void *handle, const unsigned char *id, int size, char **path);

struct debuginfod_session {
	void *handle;
	finder *find[2]; /* by enum download */
	void (*end)(void *handle);
	download_progress *progress;
	uint64_t silence_limit, total_limit, spent;

	/* The download at hand. */
	const char *name;
	uint64_t started_at, heard_at, bytes;
	const char *exceeded; /* the variable of the limit that ended it */
};

/* The callback's only argument is the library's own handle. */
static _Thread_local struct debuginfod_session *downloading;

static uint64_t limit_from(const char *variable, uint64_t fallback)
{
	uint64_t seconds;
	AUTO_ERROR struct error *error =
		parse_number(getenv(variable) ?: "", 0, UINT32_MAX, &seconds);

	return error ? fallback * NS_PER_S : seconds * NS_PER_S ?: UINT64_MAX;
}

static int watch(void *handle, long done, long total)
{
	struct debuginfod_session *client = downloading;
	uint64_t now = monotonic_ns();

	(void)handle;
	if ((total > 0 || done > ROUNDS_MAX) && done > 0 && (uint64_t)done != client->bytes) {
		client->bytes = (uint64_t)done;
		client->heard_at = now;
	}
	if (client->progress)
		client->progress(client->name, client->bytes, (uint64_t)MAX(total, 0));
	if (now - client->heard_at > client->silence_limit)
		client->exceeded = "DEBUGINFOD_TIMEOUT";
	if (client->spent + (now - client->started_at) > client->total_limit)
		client->exceeded = "DEBUGINFOD_MAXTIME";
	return client->exceeded != NULL;
}

/* The library is never unloaded: the TLS libraries behind it do not all allow that. */
static struct error *start(struct debuginfod *debuginfod)
{
	void *library = dlopen(LIBRARY, RTLD_LAZY | RTLD_LOCAL);

	if (!library)
		return error_new("DEBUGINFOD_URLS is set, but %s; install libdebuginfod",
				 dlerror());

	AUTO_FREE struct debuginfod_session *client = calloc(1, sizeof(*client));
	void *(*begin)(void) = dlsym(library, "debuginfod_begin");
	void (*set_progress)(void *, progress_callback *) =
		dlsym(library, "debuginfod_set_progressfn");

	TRY_ALLOC(client);
	client->find[DOWNLOAD_DEBUG_FILE] = dlsym(library, "debuginfod_find_debuginfo");
	client->find[DOWNLOAD_BINARY] = dlsym(library, "debuginfod_find_executable");
	client->end = dlsym(library, "debuginfod_end");
	if (!begin || !set_progress || !client->find[0] || !client->find[1] || !client->end ||
	    !(client->handle = begin()))
		return error_new(LIBRARY " did not start; install a newer one");
	set_progress(client->handle, watch);
	client->progress = debuginfod->progress;
	client->silence_limit = limit_from("DEBUGINFOD_TIMEOUT", SILENCE_SECONDS);
	client->total_limit = limit_from("DEBUGINFOD_MAXTIME", TOTAL_SECONDS);
	debuginfod->client = TAKE(client);
	return NULL;
}

/* *path stays NULL if no server has the file. */
static struct error *download(struct debuginfod_session *client, enum download what,
			      const struct build_id *id, const char *name, char **path)
{
	client->name = name;
	client->bytes = 0;
	client->started_at = client->heard_at = monotonic_ns();
	downloading = client;

	int fd = client->find[what](client->handle, id->bytes, id->size, path);

	client->spent += monotonic_ns() - client->started_at;
	if (client->progress)
		client->progress(NULL, 0, 0);
	if (fd >= 0) {
		close(fd);
		return NULL;
	}
	if (client->exceeded || fd == -ETIME)
		return error_new("debuginfod took too long over %s, and was asked no more; raise "
				 "%s (seconds), or unset DEBUGINFOD_URLS",
				 name, client->exceeded ?: "DEBUGINFOD_TIMEOUT");
	if (fd == -ENOENT)
		return NULL;
	return error_new("debuginfod failed over %s, and was asked no more: %s; check "
			 "DEBUGINFOD_URLS",
			 name, strerror(-fd));
}

static struct error *open_download(const char *path, const struct build_id *id,
				   struct found_file *found)
{
	CLEANUP(elf_file_deinit) struct elf_file file = { 0 };
	int fd;

	TRY(open_regular(path, &fd));
	TRY(elf_file_init(&file, fd));
	if (!build_id_equal(&file.build_id, id))
		return error_new("it has build id %s", build_id_format(&file.build_id).text);
	found_file_deinit(found);
	found->elf = file;
	file = (struct elf_file){ 0 };
	SET_TEXT(found->path, path);
	return NULL;
}

bool debuginfod_fetch(struct debuginfod *debuginfod, enum download what, const struct build_id *id,
		      const char *name, struct found_file *found)
{
	const char *urls = getenv("DEBUGINFOD_URLS") ?: "";
	AUTO_FREE char *path = NULL;

	if (!id->size || !urls[strspn(urls, " ")] || debuginfod->failure)
		return false;
	if (!debuginfod->client && (debuginfod->failure = start(debuginfod)))
		return false;
	debuginfod->failure = download(debuginfod->client, what, id, name, &path);
	if (debuginfod->failure || !path)
		return false;

	struct error *error = open_download(path, id, found);

	if (error)
		debuginfod->failure = error_advise(
			error_wrap(error,
				   "debuginfod gave a wrong file for %s, and was asked no more",
				   name),
			"delete %s, and check DEBUGINFOD_URLS", path);
	return !debuginfod->failure;
}

void debuginfod_deinit(struct debuginfod *debuginfod)
{
	if (debuginfod->client)
		debuginfod->client->end(debuginfod->client->handle);
	free(TAKE(debuginfod->client));
	error_destroy(TAKE(debuginfod->failure));
}
