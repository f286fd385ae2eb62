/* Spools, unpacks and imports an input into temporary files that have no names. */
#include "conversion.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#include <xprof/base/io.h>
#include <xprof/recorder/import.h>
#include <xprof/stream/reader.h>
#include <xprof/symbolize/unpack.h>

#include "cmd.h"

#define PERF_MAGIC "PERFILE2"
#define MAGIC_BYTES 8
#define PACKED_HEAD_BYTES (9 << 20) /* more than any format's first block */

void stand_in_vec_deinit(stand_in_vec *stand_ins)
{
	vec_each(stand_in, stand_ins)
		close(stand_in->fd);
	vec_deinit(stand_ins);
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
			unpack_file(*earlier, *fd) ?: read_at(*fd, 0, magic, sizeof(magic), &got);

		if (error)
			return error_wrap(error, "%s", name);
	}
	if (!images || memcmp(magic, PERF_MAGIC, sizeof(magic)) != 0)
		return NULL;
	TRY(begin_step(fd, earlier));
	handle_unreadable_input();
	return recorder_import(&(struct import_options){ name, *earlier, *fd, images, tell_user },
			       &totals);
}

static struct error *add_stand_in(const char *path, const struct image_options *images,
				  stand_in_vec *stand_ins)
{
	const bool is_piped = strcmp(path, "-") == 0;
	const char *name = is_piped ? "standard input" : path;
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
	TRY_ALLOC(vec_push(stand_ins, (struct stand_in){ path, fd }));
	fd = -1;
	return NULL;
}

struct error *convert_inputs(struct report_request *request, const struct image_options *images)
{
	size_t piped = 0;

	vec_each(input, &request->inputs) {
		if (strcmp(*input, "-") == 0 && piped++)
			return error_new("standard input can be read only once; give - once");
		TRY(add_stand_in(*input, images, &request->stand_ins));
	}
	return NULL;
}

/* Empty unless it is a compressed file. What is damaged or long still gives its beginning. */
static struct error *unpack_head(const char *path, struct buffer *plain)
{
	AUTO_CLOSE int fd = -1;
	AUTO_ERROR struct error *unopened = open_regular(path, &fd);
	AUTO_FREE uint8_t *packed = malloc(PACKED_HEAD_BYTES);
	size_t got;

	TRY_ALLOC(packed);
	if (unopened)
		return NULL;
	TRY(read_at(fd, 0, packed, MAGIC_BYTES, &got));
	if (!is_packed(packed, got))
		return NULL;
	TRY(read_at(fd, 0, packed, PACKED_HEAD_BYTES, &got));
	error_destroy(unpack(packed, got, MAGIC_BYTES, plain));
	return NULL;
}

struct error *check_packed_output(const char *path)
{
	AUTO_BUFFER struct buffer plain = { 0 };
	struct error *error = unpack_head(path, &plain);

	if (error)
		return error_wrap(error, "%s", path);
	if (plain.len < MAGIC_BYTES)
		return NULL;

	const bool is_binary = memcmp(plain.data, ELFMAG, SELFMAG) == 0;

	if (!is_binary && !starts_as_recording(plain.data, plain.len))
		return NULL;
	return error_new("%s is a compressed %s and will not be overwritten; give -o another name",
			 path, is_binary ? "binary" : "recording");
}
