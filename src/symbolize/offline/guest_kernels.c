/* Searches for a guest's vmlinux once for each build id in the recording's evidence. */
#include "guest_kernels.h"

/* A guest chooses what is seen in its memory, and each search may cost a download. */
#define SEARCHES_MAX 256

struct guest_kernel {
	struct build_id build_id;
	struct found_file found; /* holds the path */
	struct kernel_file file;
	bool is_usable;
};

static void search_for(struct guest_kernel *kernel, struct finder *finder, const struct part *part,
		       const char *root)
{
	struct wanted wanted = {
		.layer = LAYER_KERNEL, .build_id = kernel->build_id, .name = "vmlinux", .root = root
	};

	if (!archived_elf(&finder->archived, part, ROLE_DEBUG, &kernel->build_id, &kernel->found) &&
	    !archived_elf(&finder->archived, part, ROLE_CODE, &kernel->build_id, &kernel->found) &&
	    !search_debug_file(&finder->search, &wanted, NULL, &kernel->found) &&
	    !debuginfod_fetch(&finder->debuginfod, DOWNLOAD_DEBUG_FILE, &kernel->build_id,
			      wanted.name, &kernel->found))
		return;
	kernel->is_usable =
		found_kernel_open(&kernel->found, &kernel->file) && kernel->file.elf.note_is_loaded;
	elf_file_close(&kernel->found.elf);
}

struct error *guest_kernels_find(struct guest_kernels *kernels, struct finder *finder,
				 const struct part *part, uint32_t image,
				 const struct kernel_file **out)
{
	*out = NULL;
	vec_each(seen, &part->evidence) {
		struct guest_kernel *kernel = NULL;

		if (seen->image != image || seen->kind != EVIDENCE_BUILD_NOTE)
			continue;
		vec_each(known, &kernels->searched)
			if (build_id_equal(&(*known)->build_id, &seen->build_id))
				kernel = *known;
		if (!kernel && kernels->searched.len < SEARCHES_MAX) {
			TRY_ALLOC(vec_reserve(&kernels->searched, kernels->searched.len + 1) &&
				  (kernel = calloc(1, sizeof(*kernel))));
			kernels->searched.data[kernels->searched.len++] = kernel;
			kernel->build_id = seen->build_id;
			search_for(kernel, finder, part,
				   finder_root(finder, part, &part->images.data[image]));
		}

		/* A kernel's memory also holds its vDSO's note, and its modules'. */
		if (kernel && kernel->is_usable && kernel->file.stext) {
			*out = &kernel->file;
			return NULL;
		}
	}
	return NULL;
}

void guest_kernels_deinit(struct guest_kernels *kernels)
{
	vec_each(kernel, &kernels->searched) {
		kernel_file_deinit(&(*kernel)->file);
		found_file_deinit(&(*kernel)->found);
		free(*kernel);
	}
	vec_deinit(&kernels->searched);
}
