/* Writes an archive: the chosen samples, and then the files of their images. */
#include <xprof/report/archive.h>

#include "profile.h"
#include "rewrite.h"

struct archiver {
	struct packer *packer;
	struct archive_writer *writer;
	struct sample_test test;
	struct map nodes; /* of the profile, whose callers have been seen to */
};

static void archiver_deinit(struct archiver *archiver)
{
	archive_writer_destroy(archiver->writer);
	map_deinit(&archiver->nodes);
}

static struct error *observe(void *opaque, const struct profile *profile, const struct part *part,
			     const struct sample *sample, uint32_t context, uint32_t node)
{
	struct archiver *archiver = opaque;
	const struct frame_def *frame = &part->frames.data[part->stacks.data[sample->stack].frame];
	/* Two functions of one name and image are one node. */
	const uint64_t key = pair_key(
		node, frame->symbol ? (uint32_t)part->symbols.data[frame->symbol].start : 0);

	(void)profile;
	(void)context;
	if (map_get(&archiver->nodes, key) || !sample_test_passes(archiver->test, part, sample))
		return NULL;
	TRY_ALLOC(map_put(&archiver->nodes, key, true));
	for (uint32_t id = sample->stack; id; id = part->stacks.data[id].caller)
		TRY(packer_add_frame(archiver->packer, part,
				     &part->frames.data[part->stacks.data[id].frame],
				     id == sample->stack));
	return NULL;
}

struct error *archive_write(struct report_request *request, struct sample_test test, int fd,
			    struct packer *packer, struct profile **profile)
{
	static const struct report_format stacks = { .name = "archive", .needs_stacks = true };
	CLEANUP(archiver_deinit) struct archiver archiver = { .packer = packer, .test = test };
	struct chunk_position end = { 0 };

	TRY(rewrite_inputs(request, test, fd, &end));
	TRY(archive_writer_create(fd, end, &archiver.writer));
	packer->symbolizer = request->symbolizer;
	packer->writer = archiver.writer;
	request->format = &stacks;
	request->observe = observe;
	request->observer = &archiver;

	struct error *error = profile_load(request, profile);

	request->observe = NULL;
	request->observer = NULL;
	packer->writer = NULL;
	return error;
}
