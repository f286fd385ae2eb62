/* Runs curl for one request. Every option used here is in CentOS 7's curl 7.29. */
#include <xprof/base/http.h>

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <xprof/base/io.h>

#define TEXT_MAX_BYTES (1U << 20)
#define CURL_TIMED_OUT 28
#define CURL_NO_SUCH_FILE 37

/* Files in memory, by the numbers that curl has them under. Its output is a pipe. */
enum {
	FD_OPTIONS,
	FD_ANSWER,
	FD_COMPLAINT,
	FD_HEADERS,
	FD_BODY,
	FD_COUNT
};

struct curl_run {
	int fds[FD_COUNT];
	int answer;
	pid_t pid;
};

void http_option(struct http_request *request, const char *name, const char *value)
{
	struct buffer *options = &request->options;

	buffer_printf(options, value ? "%s = \"" : "%s", name);
	for (const char *at = value; at && *at; at++)
		if (*at == '\n' || *at == '\r')
			buffer_printf(options, *at == '\n' ? "\\n" : "\\r");
		else
			buffer_printf(options, *at == '"' || *at == '\\' ? "\\%c" : "%c", *at);
	buffer_printf(options, value ? "\"\n" : "\n");
}

void http_limit_time(struct http_request *request, uint64_t silence, uint64_t total)
{
	const uint64_t longest = INT32_MAX / 1000; /* curl counts milliseconds in an int */

	if (silence)
		buffer_printf(&request->options,
			      "connect-timeout = %" PRIu64 "\nspeed-time = %" PRIu64 "\n",
			      MIN(silence, longest), MIN(silence, longest));
	buffer_printf(&request->options, "max-time = %" PRIu64 "\n", MIN(total, longest));
}

static void curl_run_deinit(struct curl_run *run)
{
	for (size_t i = 0; i < FD_COUNT; i++)
		close_fd(&run->fds[i]);
	close_fd(&run->answer);
	if (run->pid > 0 && kill(run->pid, SIGKILL) == 0)
		waitpid(run->pid, NULL, 0);
}

static struct error *open_fds(struct curl_run *run, const struct http_request *request)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_system(errno, "cannot make a pipe");
	run->answer = ends[0];

	AUTO_CLOSE int answer = ends[1];

	/* Above the numbers that they are to get, so that none lands on another. */
	for (size_t i = 0; i < FD_COUNT; i++) {
		AUTO_CLOSE int fd =
			i == FD_ANSWER ? take_fd(&answer) : memfd_create("curl", MFD_CLOEXEC);

		if (fd < 0 || (run->fds[i] = fcntl(fd, F_DUPFD_CLOEXEC, FD_COUNT)) < 0)
			return error_system(errno, "cannot make a file in memory");
	}
	TRY(write_all(run->fds[FD_OPTIONS], request->options.data, request->options.len));
	lseek(run->fds[FD_OPTIONS], 0, SEEK_SET);
	return request->body ? write_all(run->fds[FD_BODY], request->body->data, request->body->len)
			     : NULL;
}

static struct error *spawn(struct curl_run *run)
{
	/* With -q no .curlrc is read, which could turn off the checking of certificates. */
	const char *const argv[] = { "curl", "-q", "--config", "-", NULL };
	posix_spawn_file_actions_t actions;
	pid_t pid;

	signal(SIGCHLD, SIG_DFL); /* if it was inherited as ignored, the status would be lost */
	posix_spawn_file_actions_init(&actions);
	for (int i = 0; i < FD_COUNT; i++)
		posix_spawn_file_actions_adddup2(&actions, run->fds[i], i);

	int errnum = posix_spawnp(&pid, argv[0], &actions, NULL, (char *const *)argv, environ);

	posix_spawn_file_actions_destroy(&actions);
	close_fd(&run->fds[FD_ANSWER]);
	if (errnum)
		return error_new("cannot run curl: %s; install it", strerror(errnum));
	run->pid = pid;
	return NULL;
}

static struct error *read_text(int fd, struct buffer *text)
{
	text->len = 0;
	lseek(fd, 0, SEEK_SET);
	return read_to_end(fd, TEXT_MAX_BYTES, text);
}

/* A proxy and each redirection have a block of headers too, before the answer's. */
static struct error *read_headers(const struct curl_run *run, struct http_request *request)
{
	AUTO_BUFFER struct buffer all = { 0 };

	TRY(read_text(run->fds[FD_HEADERS], &all));

	const char *last = buffer_string(&all);

	for (const char *next; (next = strstr(last, "\nHTTP/"));)
		last = next + 1;
	request->status = strncmp(last, "HTTP/", 5) == 0
				  ? (unsigned int)strtoul(last + strcspn(last, " "), NULL, 10)
				  : 0;
	request->headers.len = 0;
	buffer_printf(&request->headers, "%s", last);
	return NULL;
}

static struct error *pass_answer(const struct curl_run *run, struct http_request *request)
{
	uint8_t piece[65536];

	for (bool is_first = true;; is_first = false) {
		ssize_t size = TEMP_FAILURE_RETRY(read(run->answer, piece, sizeof(piece)));

		if (size < 0)
			return error_system(errno, "cannot read from curl");
		if (is_first)
			TRY(read_headers(run, request));
		if (!size)
			return NULL;
		TRY(request->receive(request, piece, (size_t)size));
	}
}

static bool means_cut_off(int status)
{
	/* Names, connecting, HTTP/2, a short answer, time, the handshake, sending and receiving. */
	static const int statuses[] = { 5, 6, 7, 16, 92, 18, 52, CURL_TIMED_OUT, 35, 55, 56 };

	for (size_t i = 0; i < ARRAY_LEN(statuses); i++)
		if (status == statuses[i])
			return true;
	return false;
}

static struct error *collect(struct curl_run *run, struct http_request *request)
{
	AUTO_BUFFER struct buffer complaint = { 0 };
	int status;
	pid_t ended = (pid_t)TEMP_FAILURE_RETRY(waitpid(run->pid, &status, 0));

	run->pid = 0;
	if (ended < 0)
		return error_system(errno, "cannot wait for curl");
	if (WIFSIGNALED(status))
		return error_new("curl was ended by signal %d", WTERMSIG(status));
	if (!WEXITSTATUS(status))
		return NULL;
	request->was_cut_off = means_cut_off(WEXITSTATUS(status));
	if (WEXITSTATUS(status) == CURL_TIMED_OUT)
		return error_system(ETIMEDOUT, "no whole answer came");
	if (WEXITSTATUS(status) == CURL_NO_SUCH_FILE)
		return error_system(ENOENT, "cannot read");
	TRY(read_text(run->fds[FD_COMPLAINT], &complaint));

	const char *text = buffer_string(&complaint);

	if (!*text)
		return error_new("curl failed with status %d", WEXITSTATUS(status));
	return error_new("%.*s", (int)MIN(strcspn(text, "\r\n"), 300), text);
}

struct error *http_send(struct http_request *request, const char *url)
{
	CLEANUP(curl_run_deinit) struct curl_run run = { { -1, -1, -1, -1, -1 }, -1, 0 };

	http_option(request, "url", url);
	http_option(request, "user-agent", "xprof/" XPROF_VERSION);
	buffer_printf(&request->options,
		      "silent\nshow-error\ngloboff\ndump-header = /proc/self/fd/%d\n", FD_HEADERS);
	if (request->body)
		buffer_printf(&request->options, "data-binary = @/proc/self/fd/%d\n", FD_BODY);
	TRY_ALLOC(!request->options.failed);
	TRY(open_fds(&run, request));
	TRY(spawn(&run));
	TRY(pass_answer(&run, request));
	return collect(&run, request);
}

const char *http_header(struct http_request *request, const char *name)
{
	const size_t length = strlen(name);

	for (const char *at = buffer_string(&request->headers); (at = strchr(at, '\n')); at++)
		if (strncasecmp(at + 1, name, length) == 0 && at[1 + length] == ':')
			return at + 2 + length + strspn(at + 2 + length, " \t");
	return NULL;
}

void http_request_deinit(struct http_request *request)
{
	buffer_deinit(&request->options);
	buffer_deinit(&request->headers);
}
