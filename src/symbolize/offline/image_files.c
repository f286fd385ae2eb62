/* Tries the archive, this machine and then debuginfod for an image's files. */
#include "image_files.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <xprof/base/io.h>

#include "debug/symbols.h"
#include "guest/image_file.h"
#include "image.h"

void finder_deinit(struct finder *finder)
{
	search_deinit(&finder->search);
	debuginfod_deinit(&finder->debuginfod);
	archived_deinit(&finder->archived);
}

bool has_dwarf(const struct elf_file *file)
{
	return file->elf && (elf_file_has_section(file, ".debug_info") ||
			     elf_file_has_section(file, ".zdebug_info"));
}

const struct found_file *image_files_with_lines(const struct image_files *files)
{
	if (has_dwarf(&files->debug.elf))
		return &files->debug;
	return files->binary.elf.elf && elf_file_is_go(&files->binary.elf) ? &files->binary : NULL;
}

static bool is_of_guest(const struct part *part, const struct image_def *image)
{
	return part->domains.data[image->domain].kind != DOMAIN_HOST;
}

const char *finder_root(const struct finder *finder, const struct part *part,
			const struct image_def *image)
{
	const struct domain_def *domain = &part->domains.data[image->domain];

	if (!is_of_guest(part, image))
		return NULL;
	return image_options_find_root(finder->search.options, domain->domid, domain->name,
				       domain->uuid);
}

static struct error *open_path(const char *path, struct found_file *found)
{
	int fd;

	TRY(open_regular(path, &fd));
	SET_TEXT(found->path, path);
	return elf_file_init(&found->elf, fd);
}

/* Whether the recording has symbols of the image, and the files have every one in its place. */
static bool has_recorded_symbols(const struct image_files *files, const struct part *part,
				 uint32_t id)
{
	const struct image_def *image = &part->images.data[id];
	CLEANUP(symtab_deinit) struct symtab table = { 0 };
	bool complete, has_any = false;
	AUTO_ERROR struct error *error =
		symbols_build(&files->binary.elf, &files->debug.elf, &table, &complete);

	if (error)
		return false;
	vec_each(recorded, &part->symbols) {
		struct symbol_def own;
		uint64_t address;

		if (recorded->image != id)
			continue;
		if (!image_files_address(files, image, recorded->start, &address) ||
		    !symtab_find(&table, address, &own) || own.size != recorded->size ||
		    !symtab_may_start(&table, address, recorded->name))
			return false;
		has_any = true;
	}
	return has_any;
}

/* No one can set a change time, so a file with an older one is as it was when it ran. */
static bool open_unchanged(struct image_files *files, struct finder *finder,
			   const struct part *part, uint32_t id, const struct wanted *wanted)
{
	const struct image_def *image = &part->images.data[id];
	struct utsname machine;
	struct stat status;

	if (is_of_guest(part, image) || image->placement != PLACED_IN_FILE || *image->path != '/' ||
	    uname(&machine) < 0 || strcmp(machine.nodename, part->machine.host) != 0)
		return false;

	AUTO_ERROR struct error *error = open_path(image->path, &files->binary);

	/* Not every recording has the id that Go gives a program. */
	if (error || (files->binary.elf.build_id.size && !files->binary.elf.is_go) ||
	    fstat(files->binary.elf.fd, &status) < 0 ||
	    timespec_ns(status.st_ctim) >= part->machine.start_time)
		return false;
	if (has_dwarf(&files->binary.elf))
		error = open_path(image->path, &files->debug);
	else
		search_debug_file(&finder->search, wanted, &files->binary.elf, &files->debug);

	struct stat again;

	if (error || stat(image->path, &again) < 0 || again.st_ino != status.st_ino ||
	    timespec_ns(again.st_ctim) != timespec_ns(status.st_ctim))
		return false;
	return has_recorded_symbols(files, part, id);
}

static bool has_code_bias(const struct image_def *image)
{
	return image->machine && image->base != NO_CODE_BIAS;
}

/* A kernel that is compressed, or has only its own symbol table, still holds the code. */
static void open_boot_image(struct image_files *files, const char *path, const struct build_id *id)
{
	CLEANUP(kernel_file_deinit) struct kernel_file kernel = { 0 };

	if (files->binary.elf.elf)
		return;

	AUTO_ERROR struct error *error = guest_image_open(&kernel, NULL, path);

	if (error || !kernel.elf.elf || !build_id_equal(&kernel.elf.build_id, id) ||
	    !elf_file_has_code(&kernel.elf))
		return;
	files->binary.elf = kernel.elf;
	kernel.elf = (struct elf_file){ 0 };
	files->stext = kernel.stext;
	SET_TEXT(files->binary.path, path);
}

static void open_kernel_code(struct image_files *files, const struct wanted *wanted)
{
	AUTO_BUFFER struct buffer installed = { 0 };

	buffer_printf(&installed, "/boot/vmlinuz-%s", wanted->release ?: "");
	open_boot_image(files, wanted->path, &wanted->build_id);
	open_boot_image(files, buffer_string(&installed), &wanted->build_id);
}

bool found_kernel_open(const struct found_file *found, struct kernel_file *kernel)
{
	char handle[32];

	/* By its descriptor, since its path may be one inside an archive or a guest's root. */
	snprintf(handle, sizeof(handle), "/proc/self/fd/%d", found->elf.fd);

	AUTO_ERROR struct error *error =
		guest_image_open(kernel, NULL, found->elf.fd < 0 ? found->path : handle);

	kernel->path = found->path;
	return !error && build_id_equal(&kernel->elf.build_id, &found->elf.build_id);
}

static void find_stext_in_binary(struct image_files *files)
{
	CLEANUP(kernel_file_deinit) struct kernel_file kernel = { 0 };

	if (found_kernel_open(&files->binary, &kernel))
		files->stext = kernel.stext;
}

static void open_by_build_id(struct image_files *files, struct finder *finder,
			     const struct part *part, const struct image_def *image,
			     const struct wanted *wanted, enum need need)
{
	const struct elf_file *debug = &files->debug.elf;

	if ((image->layer == LAYER_USER || need == NEED_CODE) &&
	    !archived_elf(&finder->archived, part, ROLE_CODE, &image->build_id, &files->binary))
		search_binary(&finder->search, wanted, &files->binary);
	if (need == NEED_CODE && image->layer <= LAYER_KERNEL)
		open_kernel_code(files, wanted);
	archived_elf(&finder->archived, part, ROLE_DEBUG, &image->build_id, &files->debug);
	if (!has_dwarf(debug)) {
		struct found_file local;

		/* A debuglink is a path, and those of an archive are not followed. */
		if (search_debug_file(&finder->search, wanted,
				      is_archived(&files->binary) ? NULL : &files->binary.elf,
				      &local)) {
			found_file_deinit(&files->debug);
			files->debug = local;
		}
	}
	if (need == NEED_SYMBOLS ? !debug->elf : !has_dwarf(debug))
		debuginfod_fetch(&finder->debuginfod, DOWNLOAD_DEBUG_FILE, &image->build_id,
				 image->name, &files->debug);

	bool lacks_addresses = image->placement == PLACED_IN_FILE && debug->elf &&
			       !elf_file_has_code(debug) && !has_code_bias(image);

	if (!files->binary.elf.elf && (need == NEED_CODE || lacks_addresses))
		debuginfod_fetch(&finder->debuginfod, DOWNLOAD_BINARY, &image->build_id,
				 image->name, &files->binary);
}

static void open_alt(struct image_files *files, struct finder *finder, const struct part *part,
		     const struct wanted *wanted)
{
	const struct elf_file *debug = &files->debug.elf;
	struct build_id id;
	const char *path;

	if (!elf_file_alt_link(debug, &path, &id))
		return;
	if (archived_elf(&finder->archived, part, ROLE_DEBUG, &id, &files->alt) ||
	    search_alt_file(&finder->search, wanted, debug, files->debug.path, &files->alt))
		return;
	debuginfod_fetch(&finder->debuginfod, DOWNLOAD_DEBUG_FILE, &id, wanted->name, &files->alt);
}

struct error *image_files_open(struct image_files *files, struct finder *finder,
			       const struct part *part, uint32_t id, const char *given,
			       enum need need)
{
	const struct image_def *image = &part->images.data[id];
	/* A kernel's path is as it was typed. */
	AUTO_FREE char *whole_path =
		*image->path && *image->path != '/' ? realpath(image->path, NULL) : NULL;
	struct wanted wanted = { .layer = image->layer,
				 .build_id = image->build_id,
				 .name = image->name,
				 .path = whole_path ?: image->path,
				 .root = finder_root(finder, part, image) };

	memset(files, 0, sizeof(*files));
	if (!is_of_guest(part, image))
		wanted.release = image->layer == LAYER_XEN ? part->machine.xen_version
							   : part->machine.kernel_release;
	if (image->build_id.size) {
		open_by_build_id(files, finder, part, image, &wanted, need);
	} else if (given) {
		TRY(open_path(given, &files->binary));
		TRY(open_path(given, &files->debug));
	} else if (!open_unchanged(files, finder, part, id, &wanted)) {
		image_files_deinit(files);
		return error_new("it has no build id, and no file is known to be the one that ran; "
				 "link it with -Wl,--build-id");
	}
	if (files->debug.elf.elf && image->placement == PLACED_AFTER_STEXT)
		elf_file_find_symbol(&files->debug.elf, "_stext", &files->stext);
	if (files->debug.elf.elf && !files->binary.elf.elf && !elf_file_has_code(&files->debug.elf))
		files->debug.elf.segments.len = files->debug.elf.code_segments = 0;
	if (!files->stext && files->binary.elf.elf && image->placement == PLACED_AFTER_STEXT)
		find_stext_in_binary(files);
	if (need != NEED_SYMBOLS && has_dwarf(&files->debug.elf))
		open_alt(files, finder, part, &wanted);
	if (need == NEED_LINES && elf_file_contents(&files->debug.elf, ".debug_addr").left)
		search_package(&finder->search, &wanted, files->debug.path, &files->package);
	return NULL;
}

void image_files_close(struct image_files *files)
{
	elf_file_close(&files->binary.elf);
	elf_file_close(&files->debug.elf);
	elf_file_close(&files->alt.elf);
	elf_file_close(&files->package.elf);
}

void image_files_deinit(struct image_files *files)
{
	found_file_deinit(&files->binary);
	found_file_deinit(&files->debug);
	found_file_deinit(&files->alt);
	found_file_deinit(&files->package);
}

bool image_files_address(const struct image_files *files, const struct image_def *image,
			 uint64_t offset, uint64_t *address)
{
	*address = offset;
	switch (image->placement) {
	case PLACED_IN_FILE:
		/* A debug file has kept its segments only if their offsets are the binary's. */
		if (files->binary.elf.segments.len)
			return elf_file_address_of(&files->binary.elf, offset, address);
		if (files->debug.elf.segments.len)
			return elf_file_address_of(&files->debug.elf, offset, address);
		*address += image->base;
		return has_code_bias(image);
	case PLACED_AFTER_STEXT:
		*address += files->stext;
		return files->stext;
	case PLACED_IN_MODULE:
		return files->debug.elf.is_relocatable || files->binary.elf.is_relocatable;
	default:
		return image->placement == PLACED_AS_LINKED;
	}
}
