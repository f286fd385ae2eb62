/* Searches for an image's files by requests to the broker. */
#include "file_finder.h"

#include <string.h>

#include <xprof/base/io.h>
#include <xprof/base/tree.h>

#include "symbols.h"

#define RELEASE_MAX_BYTES 4096

static struct error *open_file(void *context, const char *path, bool in_root, int *fd)
{
	const struct file_finder *finder = context;
	struct request request = { .type = REQUEST_OPEN_MAPPED,
				   .route = in_root ? ROUTE_TASK_ROOT : ROUTE_OWN_ROOT,
				   .task = finder->task };

	SET_TEXT(request.path, path);
	return broker_ask(finder->link, &request, fd);
}

static void list_folder(void *context, const char *folder, struct buffer *paths)
{
	const struct file_finder *finder = context;
	struct request request = { .type = REQUEST_LIST_FOLDER };

	SET_TEXT(request.path, folder);
	error_destroy(broker_read(finder->link, &request, TREE_LISTING_MAX_BYTES, paths));
}

void file_finder_init(struct file_finder *finder, const struct broker_link *link,
		      const struct image_options *options)
{
	*finder = (struct file_finder){
		.link = link,
		.search = { .options = options, .opener = &finder->opener },
		.opener = { open_file, list_folder, finder },
	};
}

void file_finder_deinit(struct file_finder *finder)
{
	search_deinit(&finder->search);
}

/* Files of the past may have been replaced since, and perf keeps copies in the user's home. */
void file_finder_set_origin(struct file_finder *finder, const struct origin *origin)
{
	finder->origin = *origin;
	finder->search.home = origin_is_past(origin) ? getenv("HOME") : NULL;
}

static const char *kernel_release(struct file_finder *finder)
{
	struct origin_kernel *kernel = &finder->origin.kernel;
	AUTO_BUFFER struct buffer text = { 0 };

	if (!origin_is_past(&finder->origin) && !finder->asked_release) {
		finder->asked_release = true;
		error_destroy(
			broker_read_listed(finder->link, RELEASE_PATH, RELEASE_MAX_BYTES, &text));
		SET_TEXT(kernel->release, buffer_string(&text));
		kernel->release[strcspn(kernel->release, "\n")] = '\0';
	}
	return kernel->release;
}

struct wanted file_finder_describe(struct file_finder *finder, const struct image *image,
				   uint32_t task)
{
	const struct image_def *def = &image->def;

	finder->task = task;
	return (struct wanted){ .layer = def->layer,
				.build_id = def->build_id,
				.name = def->name,
				.path = def->path,
				.release = def->layer == LAYER_XEN ? NULL : kernel_release(finder),
				.root = task && !origin_is_past(&finder->origin) ? "the task's"
										 : NULL };
}

bool file_finder_read_symbols(struct file_finder *finder, const struct image *image,
			      struct symtab *table)
{
	CLEANUP(found_file_deinit) struct found_file found = { 0 };
	const struct wanted wanted = file_finder_describe(finder, image, 0);
	bool complete;

	if (!search_debug_file(&finder->search, &wanted, NULL, &found))
		return false;

	AUTO_ERROR struct error *error = symbols_build(NULL, &found.elf, table, &complete);

	if (error)
		symtab_deinit(table);
	return table->entries.len;
}
