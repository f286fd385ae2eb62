/* Downloads from debuginfod's servers within time limits, and checks each file's build id. */
#include "debuginfod.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include <xprof/base/http.h>
#include <xprof/base/io.h>
#include <xprof/base/parse.h>

#include "download_cache.h"

#define SILENCE_SECONDS 15
#define TOTAL_SECONDS 300
#define PROGRESS_PERIOD (100 * NS_PER_MS)
#define HEADERS_MAX_BYTES 65536

struct debuginfod_session {
	string_vec servers; /* those that have not failed */
	bool lost_a_server;
	struct buffer cache, headers;
	download_progress *progress;
	uint64_t silence_limit, total_limit, size_limit; /* seconds and bytes; 0 is none */
	uint64_t spent;
};

struct transfer {
	struct http_request request;
	struct debuginfod_session *client;
	const char *name;
	int fd;
	uint64_t bytes, shown_at;
};

static uint64_t limit_from(const char *variable, uint64_t fallback)
{
	uint64_t limit;
	AUTO_ERROR struct error *error = parse_number(getenv(variable) ?: "", 0, INT64_MAX, &limit);

	return error ? fallback : limit;
}

static struct error *start(struct debuginfod *debuginfod, const char *urls)
{
	struct debuginfod_session *client = debuginfod->client = calloc(1, sizeof(*client));
	const char *headers = getenv("DEBUGINFOD_HEADERS_FILE");
	AUTO_FREE char *words = strdup(urls);

	TRY_ALLOC(client && words);
	for (char *rest = words, *url; (url = strtok_r(rest, " \t\n", &rest));)
		TRY(string_vec_add(&client->servers, url));
	client->progress = debuginfod->progress;
	client->silence_limit = limit_from("DEBUGINFOD_TIMEOUT", SILENCE_SECONDS);
	client->total_limit = limit_from("DEBUGINFOD_MAXTIME", TOTAL_SECONDS);
	client->size_limit = limit_from("DEBUGINFOD_MAXSIZE", 0);
	if (headers && *headers) {
		struct error *error = read_path(headers, HEADERS_MAX_BYTES, &client->headers);

		if (error)
			return error_wrap(error, "DEBUGINFOD_HEADERS_FILE");
	}
	TRY(download_cache_find(&client->cache));
	download_cache_prune(buffer_string(&client->cache));
	return NULL;
}

/* A file: URL has no status. */
static bool is_the_file(const struct http_request *request)
{
	return request->status == 200 || !request->status;
}

static struct error *receive(struct http_request *request, const void *bytes, size_t size)
{
	struct transfer *transfer = CONTAINER_OF(request, struct transfer, request);
	const struct debuginfod_session *client = transfer->client;

	if (!is_the_file(request))
		return NULL;
	transfer->bytes += size;
	if (client->size_limit && transfer->bytes > client->size_limit)
		return error_new("it is larger than DEBUGINFOD_MAXSIZE");
	if (client->progress && monotonic_ns() - transfer->shown_at > PROGRESS_PERIOD) {
		const char *total = http_header(request, "X-Debuginfod-Size")
					    ?: http_header(request, "Content-Length");

		client->progress(transfer->name, transfer->bytes, strtoull(total ?: "", NULL, 10));
		transfer->shown_at = monotonic_ns();
	}
	return write_all(transfer->fd, bytes, size);
}

static void transfer_deinit(struct transfer *transfer)
{
	http_request_deinit(&transfer->request);
}

static struct error *set_options(struct debuginfod_session *client, struct http_request *request)
{
	const uint64_t spent = client->spent / NS_PER_S;
	AUTO_FREE char *headers = strdup(buffer_string(&client->headers));

	TRY_ALLOC(headers);
	if (client->total_limit && spent >= client->total_limit)
		return error_system(ETIMEDOUT, "no time is left");
	http_limit_time(request, client->silence_limit,
			client->total_limit ? client->total_limit - spent : 0);
	http_option(request, "location", NULL);
	http_option(request, "compressed", NULL);
	http_option(request, "proto", "=http,https,file");
	http_option(request, "proto-redir", "=http,https");
	for (char *rest = headers, *line; (line = strtok_r(rest, "\r\n", &rest));)
		http_option(request, "header", line);
	return NULL;
}

/* The file stays empty if the server lacks what is wanted. */
static struct error *ask(struct debuginfod_session *client, const char *server, const char *wanted,
			 const char *name, int fd)
{
	CLEANUP(transfer_deinit)
	struct transfer transfer = { { .receive = receive }, client, name, fd, 0, 0 };
	AUTO_BUFFER struct buffer url = { 0 };
	const uint64_t started_at = monotonic_ns();

	buffer_printf(&url, "%s%sbuildid/%s", server, server[strlen(server) - 1] == '/' ? "" : "/",
		      wanted);
	TRY(set_options(client, &transfer.request));
	if (client->progress)
		client->progress(name, 0, 0);

	AUTO_ERROR struct error *error = http_send(&transfer.request, buffer_string(&url));

	client->spent += monotonic_ns() - started_at;
	if (client->progress)
		client->progress(NULL, 0, 0);
	if (error)
		return error->errnum == ENOENT ? NULL : TAKE(error);
	if (!is_the_file(&transfer.request) && transfer.request.status != 404)
		return error_new("the server answered with status %u", transfer.request.status);
	return NULL;
}

static struct error *explain(const struct debuginfod_session *client, struct error *error,
			     const char *name)
{
	if (error->errnum != ETIMEDOUT) {
		bool has_remedy = strcmp(error->cause, error->message) != 0;

		error = error_wrap(error, "debuginfod failed over %s, and was asked no more", name);
		return has_remedy ? error : error_advise(error, "check DEBUGINFOD_URLS");
	}
	error_destroy(error);
	return error_new("debuginfod took too long over %s, and was asked no more; raise %s "
			 "(seconds), or unset DEBUGINFOD_URLS",
			 name,
			 client->total_limit && client->spent / NS_PER_S >= client->total_limit
				 ? "DEBUGINFOD_MAXTIME"
				 : "DEBUGINFOD_TIMEOUT");
}

/* A server that fails is dropped, and the rest are still asked. False if the file is useless. */
static bool ask_in_turn(struct debuginfod *debuginfod, const char *wanted, const char *name, int fd)
{
	struct debuginfod_session *client = debuginfod->client;
	string_vec *servers = &client->servers;

	for (size_t i = 0; i < servers->len && lseek(fd, 0, SEEK_CUR) == 0;) {
		struct error *error = ask(client, servers->data[i], wanted, name, fd);

		if (!error) {
			i++;
			continue;
		}
		error_keep_first(&debuginfod->failure, explain(client, error, name));
		client->lost_a_server = true;
		free(servers->data[i]);
		memmove(servers->data + i, servers->data + i + 1,
			(--servers->len - i) * sizeof(*servers->data));
		if (ftruncate(fd, 0) < 0 || lseek(fd, 0, SEEK_SET) < 0)
			return false;
	}
	return lseek(fd, 0, SEEK_CUR) > 0 || !client->lost_a_server;
}

/* Leaves the file at path, or an empty one if all the servers say that they lack it. */
static struct error *download(struct debuginfod *debuginfod, const char *wanted, const char *name,
			      const char *path)
{
	AUTO_FREE char *folder = strndup(path, (size_t)(strrchr(path, '/') - path));
	AUTO_BUFFER struct buffer partial = { 0 };

	buffer_printf(&partial, "%s.XXXXXX", path);
	TRY_ALLOC(folder && *buffer_string(&partial));
	TRY(make_folders(folder));

	AUTO_CLOSE int fd = mkostemp((char *)partial.data, O_CLOEXEC);

	if (fd < 0)
		return error_system(errno, "cannot create %s", path);

	bool is_answered = ask_in_turn(debuginfod, wanted, name, fd);
	int errnum = is_answered && rename(buffer_string(&partial), path) < 0 ? errno : 0;

	unlink(buffer_string(&partial));
	return errnum ? error_system(errnum, "cannot create %s", path) : NULL;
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

static struct error *fetch(struct debuginfod *debuginfod, enum download what,
			   const struct build_id *id, const char *name, struct found_file *found,
			   bool *is_found)
{
	const char *cache = buffer_string(&debuginfod->client->cache);
	AUTO_BUFFER struct buffer text = { 0 };
	struct error *error;

	buffer_printf(&text, "%s/%s/%s", cache, build_id_format(id).text,
		      what == DOWNLOAD_BINARY ? "executable" : "debuginfo");
	TRY_ALLOC(!text.failed);

	const char *path = buffer_string(&text);

	if (download_cache_look(cache, path) == CACHED_NOTHING && debuginfod->client->servers.len &&
	    (error = download(debuginfod, path + strlen(cache) + 1, name, path)))
		return error_advise(error_wrap(error, "debuginfod cannot keep its files"),
				    "set DEBUGINFOD_CACHE_PATH");
	if (download_cache_look(cache, path) != CACHED_FILE)
		return NULL;
	if ((error = open_download(path, id, found)))
		return error_advise(
			error_wrap(error,
				   "debuginfod gave a wrong file for %s, and was asked no more",
				   name),
			"delete %s, and check DEBUGINFOD_URLS", path);
	*is_found = true;
	return NULL;
}

bool debuginfod_fetch(struct debuginfod *debuginfod, enum download what, const struct build_id *id,
		      const char *name, struct found_file *found)
{
	const char *urls = getenv("DEBUGINFOD_URLS") ?: "";
	bool is_found = false;

	if (!id->size || !urls[strspn(urls, " ")] || debuginfod->has_given_up)
		return false;

	struct error *error = debuginfod->client ? NULL : start(debuginfod, urls);

	error = error ?: fetch(debuginfod, what, id, name, found, &is_found);
	debuginfod->has_given_up = error;
	error_keep_first(&debuginfod->failure, error);
	return is_found;
}

void debuginfod_deinit(struct debuginfod *debuginfod)
{
	struct debuginfod_session *client = TAKE(debuginfod->client);

	if (client) {
		string_vec_deinit(&client->servers);
		buffer_deinit(&client->cache);
		buffer_deinit(&client->headers);
	}
	free(client);
	error_destroy(TAKE(debuginfod->failure));
}
