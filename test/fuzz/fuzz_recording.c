/* The reader and the report. Checksums would stop nearly every input, so most are framed here. */
#include <xprof/base/cursor.h>
#include <xprof/report/report.h>
#include <xprof/stream/archive_file.h>

#include "fuzzing.h"
#include "stream/recording/chunk_writer.h"

/* The input is a run of chunks: a kind, a size of 16 bits, and a payload. */
static void frame_chunks(struct cursor input, int fd)
{
	struct chunk_writer chunks;

	if (chunk_writer_init(&chunks, fd))
		abort();
	while (input.left) {
		uint8_t kind = cursor_u8(&input);
		uint16_t size = cursor_u16(&input);
		struct cursor payload = cursor_slice(&input, MIN(size, input.left));
		const struct buffer piece = { .data = (uint8_t *)payload.at, .len = payload.left };

		chunks.part += kind >> 7;
		error_destroy(chunk_write(&chunks, kind & 7, &piece, 1));
	}
	chunk_writer_deinit(&chunks);
}

static void extract_a_file(const char *path)
{
	CLEANUP(archive_destroyp) struct archive *archive = NULL;
	AUTO_CLOSE int fd = -1;
	const char *label;

	error_destroy(archive_open(path, &archive)
			      ?: archive_extract(archive, ROLE_CODE, &(struct build_id){ 0 }, NULL,
						 &fd, &label));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	static const char *const formats[] = { "text",	     "json",	   "folded",
					       "html",	     "flamegraph", "pprof",
					       "speedscope", "callgrind",  "script" };
	static FILE *nowhere;
	bool is_framed = size && bytes[0] == (uint8_t)CHUNK_MAGIC[0];
	AUTO_CLOSE int fd = file_of(bytes, is_framed ? size : 0);
	struct fd_path path = path_of(fd);
	const char *input = path.text;
	struct report_request request = { .inputs = { &input, 1, 1 } };
	CLEANUP(profile_destroyp) struct profile *profile = NULL;

	nowhere = nowhere ?: fopen("/dev/null", "w");
	if (!is_framed)
		frame_chunks(cursor_over(bytes, size), fd);
	extract_a_file(input);
	error_destroy(report_format_find(formats[size % ARRAY_LEN(formats)], &request.format) ?:
			      profile_load(&request, &profile) ?: profile_write(profile, nowhere));
	return 0;
}
