/* Decompresses kernels and modules, in whichever format their magic bytes say. */
#include <xprof/symbolize/unpack.h>

#define ZLIB_CONST
#include <lz4.h>
#include <lz4frame.h>
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>

#include <xprof/base/cursor.h>
#include <xprof/base/io.h>

#define STEP_BYTES (1U << 20)
#define LZMA_MEMORY_LIMIT (512U << 20)
#define FILE_MAX_BYTES (UINT64_C(2) << 30)
#define LZ4_LEGACY_BLOCK (8 << 20)

struct job {
	struct cursor in;
	struct buffer *out;
	size_t end; /* the most that out may hold */
	bool done;
};

/* Moves some input into room. False if the data is bad. */
typedef bool unpack_step(void *state, struct job *job, uint8_t *room, size_t *used, size_t *made);

static struct error *run(void *state, unpack_step *step, size_t step_bytes, struct job *job)
{
	TRY_ALLOC(state);
	while (!job->done) {
		uint8_t *room = buffer_room(job->out, step_bytes);
		size_t used = 0, made = 0;

		TRY_ALLOC(room);
		if (!step(state, job, room, &used, &made) || (!used && !made && !job->done))
			return error_new("its compressed data is damaged or cut short");
		cursor_take(&job->in, used);
		job->out->len += made;
		if (job->out->len > job->end)
			return error_new("it unpacks to more than the limit of %zu MiB",
					 job->end >> 20);
	}
	return NULL;
}

static bool step_gzip(void *state, struct job *job, uint8_t *room, size_t *used, size_t *made)
{
	z_stream *stream = state;

	stream->next_in = job->in.at;
	stream->avail_in = (uInt)MIN(job->in.left, STEP_BYTES);
	stream->next_out = room;
	stream->avail_out = STEP_BYTES;

	int result = inflate(stream, Z_NO_FLUSH);

	*used = (size_t)(stream->next_in - job->in.at);
	*made = STEP_BYTES - stream->avail_out;
	job->done = result == Z_STREAM_END;
	return job->done || result == Z_OK;
}

static struct error *unpack_gzip(struct job *job)
{
	z_stream stream = { 0 };
	struct error *error = run(inflateInit2(&stream, 16 + MAX_WBITS) == Z_OK ? &stream : NULL,
				  step_gzip, STEP_BYTES, job);

	inflateEnd(&stream);
	return error;
}

static bool step_lzma(void *state, struct job *job, uint8_t *room, size_t *used, size_t *made)
{
	lzma_stream *stream = state;

	stream->next_in = job->in.at;
	stream->avail_in = job->in.left;
	stream->next_out = room;
	stream->avail_out = STEP_BYTES;

	lzma_ret result = lzma_code(stream, LZMA_RUN);

	*used = job->in.left - stream->avail_in;
	*made = STEP_BYTES - stream->avail_out;
	job->done = result == LZMA_STREAM_END;
	return job->done || result == LZMA_OK;
}

static struct error *unpack_lzma(struct job *job)
{
	lzma_stream stream = LZMA_STREAM_INIT;
	struct error *error =
		run(lzma_auto_decoder(&stream, LZMA_MEMORY_LIMIT, 0) == LZMA_OK ? &stream : NULL,
		    step_lzma, STEP_BYTES, job);

	lzma_end(&stream);
	return error;
}

static bool step_zstd(void *state, struct job *job, uint8_t *room, size_t *used, size_t *made)
{
	ZSTD_inBuffer in = { job->in.at, job->in.left, 0 };
	ZSTD_outBuffer out = { room, STEP_BYTES, 0 };
	size_t left = ZSTD_decompressStream(state, &out, &in);

	*used = in.pos;
	*made = out.pos;
	job->done = !left;
	return !ZSTD_isError(left);
}

static struct error *unpack_zstd(struct job *job)
{
	ZSTD_DCtx *state = ZSTD_createDCtx();
	struct error *error = run(state, step_zstd, STEP_BYTES, job);

	ZSTD_freeDCtx(state);
	return error;
}

static bool step_lz4(void *state, struct job *job, uint8_t *room, size_t *used, size_t *made)
{
	*used = job->in.left;
	*made = STEP_BYTES;

	size_t left = LZ4F_decompress(state, room, made, job->in.at, used, NULL);

	job->done = !left;
	return !LZ4F_isError(left);
}

static struct error *unpack_lz4(struct job *job)
{
	LZ4F_dctx *state = NULL;

	LZ4F_createDecompressionContext(&state, LZ4F_VERSION);

	struct error *error = run(state, step_lz4, STEP_BYTES, job);

	LZ4F_freeDecompressionContext(state);
	return error;
}

/* It has no end mark: the last block is a short one, or has no other after it. */
static bool step_lz4_legacy(void *state, struct job *job, uint8_t *room, size_t *used, size_t *made)
{
	struct cursor rest = job->in;
	uint32_t length = cursor_u32(&rest);
	struct cursor block = cursor_slice(&rest, MIN(length, INT32_MAX));
	int size = block.at ? LZ4_decompress_safe((const char *)block.at, (char *)room,
						  (int)block.left, LZ4_LEGACY_BLOCK)
			    : -1;

	(void)state;
	*used = job->in.left - rest.left;
	*made = (size_t)MAX(size, 0);
	job->done = size < LZ4_LEGACY_BLOCK || rest.left <= sizeof(uint32_t);
	return size >= 0;
}

static struct error *unpack_lz4_legacy(struct job *job)
{
	cursor_u32(&job->in);
	return run(job, step_lz4_legacy, LZ4_LEGACY_BLOCK, job);
}

static const struct packing {
	const char *magic;
	size_t size;
	struct error *(*unpack)(struct job *job);
} packings[] = {
	{ "\x1f\x8b\x08", 3, unpack_gzip },    { "\3757zXZ", 6, unpack_lzma },
	{ "\x5d\0", 3, unpack_lzma },	       { "\x28\xb5\x2f\xfd", 4, unpack_zstd },
	{ "\x04\x22\x4d\x18", 4, unpack_lz4 }, { "\x02\x21\x4c\x18", 4, unpack_lz4_legacy },
};

static const struct packing *find_packing(const void *bytes, size_t size)
{
	for (size_t i = 0; i < ARRAY_LEN(packings); i++)
		if (size >= packings[i].size &&
		    memcmp(bytes, packings[i].magic, packings[i].size) == 0)
			return &packings[i];
	return NULL;
}

bool is_packed(const void *bytes, size_t size)
{
	return find_packing(bytes, size);
}

struct error *unpack(const void *bytes, size_t size, size_t limit, struct buffer *out)
{
	const struct packing *packing = find_packing(bytes, size);
	struct job job = { cursor_over(bytes, size), out, out->len + limit, false };

	return packing ? packing->unpack(&job) : error_new("it is compressed in an unknown way");
}

struct error *unpack_file(int from, int to)
{
	AUTO_BUFFER struct buffer packed = { 0 };
	AUTO_BUFFER struct buffer plain = { 0 };
	struct error *error = read_to_end(from, FILE_MAX_BYTES, &packed)
				      ?: unpack(packed.data, packed.len, FILE_MAX_BYTES, &plain);

	if (error)
		return error_advise(error_wrap(error, "it is compressed"), "unpack it first");
	return write_all(to, plain.data, plain.len);
}
