/* Spools, unpacks and imports an input into temporary files that have no names. */
#include "conversion.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#include <xprof/base/io.h>
#include <xprof/recorder/import.h>
#include <xprof/symbolize/unpack.h>

#include "cmd.h"

#define UNPACKED_MAX_BYTES (UINT64_C(2) << 30)
#define PERF_MAGIC "PERFILE2"
#define MAGIC_BYTES 8

struct converted_input {
	int fd;
	char path[32];
};

void conversions_deinit(struct conversions *conversions)
{
	vec_each(input, &conversions->inputs) {
		close((*input)->fd);
		free(*input);
	}
	vec_deinit(&conversions->inputs);
}

static void input_failed(int number)
{
	static const char line[] =
		"xprof: the input shrank or became unreadable during the import; "
		"import it once nothing writes to it\n";

	(void)number;
	(void)!write(STDERR_FILENO, line, strlen(line));
	_exit(EXIT_FAILURE);
}

void handle_unreadable_input(void)
{
	signal(SIGBUS, input_failed);
}

static struct error *create_temporary(int *fd)
{
	FILE *file = tmpfile();

	*fd = file ? fcntl(fileno(file), F_DUPFD_CLOEXEC, 0) : -1;

	struct error *error = *fd < 0 ? error_system(errno, "cannot make a file in /tmp") : NULL;

	if (file)
		fclose(file);
	return error;
}

static struct error *spool(int from, int to)
{
	uint8_t block[1 << 16];

	if (isatty(from))
		return error_new("it is a terminal; pipe a recording in, or name one with -i");
	for (ssize_t got; (got = TEMP_FAILURE_RETRY(read(from, block, sizeof(block))));)
		TRY(got < 0 ? error_system(errno, "cannot read")
			    : write_all(to, block, (size_t)got));
	return NULL;
}

static struct error *decompress(int from, int to)
{
	AUTO_BUFFER struct buffer packed = { 0 };
	AUTO_BUFFER struct buffer plain = { 0 };
	struct error *error =
		read_to_end(from, UNPACKED_MAX_BYTES, &packed)
			?: unpack(packed.data, packed.len, UNPACKED_MAX_BYTES, &plain);

	if (error)
		return error_advise(error_wrap(error, "it is compressed"), "unpack it first");
	return write_all(to, plain.data, plain.len);
}

/* *fd becomes a new file, and *earlier what it was, at its start. */
static struct error *begin_step(int *fd, int *earlier)
{
	close_fd(earlier);
	*earlier = take_fd(fd);
	lseek(*earlier, 0, SEEK_SET);
	return create_temporary(fd);
}

/* *earlier stays -1 if the file is as it should be. */
static struct error *convert(const char *name, const struct image_options *images, int *fd,
			     int *earlier)
{
	char magic[MAGIC_BYTES] = "";
	struct resolver_totals totals;
	size_t got;

	TRY(read_at(*fd, 0, magic, sizeof(magic), &got));
	if (is_packed(magic, got)) {
		TRY(begin_step(fd, earlier));

		struct error *error =
			decompress(*earlier, *fd) ?: read_at(*fd, 0, magic, sizeof(magic), &got);

		if (error)
			return error_wrap(error, "%s", name);
	}
	if (memcmp(magic, PERF_MAGIC, sizeof(magic)) != 0)
		return NULL;
	TRY(begin_step(fd, earlier));
	handle_unreadable_input();
	return recorder_import(&(struct import_options){ name, *earlier, *fd, images, tell_user },
			       &totals);
}

struct error *conversions_add(struct conversions *conversions, const struct image_options *images,
			      const char **path)
{
	const bool is_piped = strcmp(*path, "-") == 0;
	const char *name = is_piped ? "standard input" : *path;
	AUTO_CLOSE int fd = -1;
	AUTO_CLOSE int earlier = -1;
	AUTO_ERROR struct error *error = is_piped ? create_temporary(&fd) ?: spool(STDIN_FILENO, fd)
						  : open_regular(name, &fd);

	/* The report tells of a folder, or of a file that it cannot open. */
	if (error)
		return is_piped ? error_wrap(TAKE(error), "%s", name) : NULL;
	TRY(convert(name, images, &fd, &earlier));
	if (!is_piped && earlier < 0)
		return NULL;

	AUTO_FREE struct converted_input *input = malloc(sizeof(*input));

	TRY_ALLOC(input && vec_push(&conversions->inputs, input));
	input->fd = take_fd(&fd);
	snprintf(input->path, sizeof(input->path), "/proc/self/fd/%d", input->fd);
	*path = TAKE(input)->path;
	return NULL;
}
