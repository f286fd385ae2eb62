#include <xprof/archive.h>

#include <fcntl.h>
#include <sys/stat.h>

#include <xprof/segments.h>

#include "profile.h"

struct archiver {
	struct packer *packer;
	struct archive_writer *writer;
	struct intern recordings; /* the files copied, by device and inode */
	struct map nodes;	  /* of the profile, whose callers have been seen to */
};

static void archiver_deinit(struct archiver *archiver)
{
	archive_writer_destroy(archiver->writer);
	intern_deinit(&archiver->recordings);
	map_deinit(&archiver->nodes);
}

static struct error *copy_file(struct archiver *archiver, const char *path)
{
	const size_t before = archiver->recordings.keys.len;
	struct stat status;

	if (stat(path, &status) == 0) {
		const uint64_t key[] = { status.st_dev, status.st_ino };

		TRY_ALLOC(intern_add(&archiver->recordings, key, sizeof(key)));
		if (archiver->recordings.keys.len == before)
			return error_new("%s is given twice; give it once", path);
	}

	struct error *error = archive_add_recording(archiver->writer, path);

	return error ? error_wrap(error, "while adding %s", path) : NULL;
}

static struct error *copy_input(struct archiver *archiver, const char *path)
{
	CLEANUP(segment_file_vec_deinit) segment_file_vec segments = { 0 };
	AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO_BUFFER struct buffer name = { 0 };

	if (folder < 0)
		return copy_file(archiver, path);
	TRY(segments_list(folder, &segments));
	vec_each(segment, &segments) {
		name.len = 0;
		buffer_printf(&name, "%s/%s", path, segment->name);

		/* A segment that has only just begun has nothing in it. */
		if (segment->size)
			TRY(copy_file(archiver, buffer_string(&name)));
	}
	return NULL;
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
	if (map_get(&archiver->nodes, key))
		return NULL;
	TRY_ALLOC(map_put(&archiver->nodes, key, true));
	for (uint32_t id = sample->stack; id; id = part->stacks.data[id].caller)
		TRY(packer_add_frame(archiver->packer, part,
				     &part->frames.data[part->stacks.data[id].frame],
				     id == sample->stack));
	return NULL;
}

struct error *archive_write(struct report_request *request, int fd, struct packer *packer,
			    struct profile **profile)
{
	static const struct report_format stacks = { .name = "archive", .needs_stacks = true };
	CLEANUP(archiver_deinit) struct archiver archiver = { .packer = packer };

	TRY(archive_writer_create(fd, &archiver.writer));
	vec_each(path, &request->inputs)
		TRY(copy_input(&archiver, *path));
	if (!archiver.recordings.keys.len)
		return error_new("%s has no segments; give a recording", request->inputs.data[0]);
	packer->renamer = request->renamer;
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
