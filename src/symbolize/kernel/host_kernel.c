#include "host_kernel.h"

#include <string.h>

#include <xprof/base/io.h>

#include "elf/notes.h"

/* With no more symbols than this, kallsyms says only where the kernel lies. */
#define MAX_MARKERS 4

void host_kernel_init(struct host_kernel *kernel, struct file_finder *finder)
{
	*kernel = (struct host_kernel){ .finder = finder, .modules.finder = finder };
	bpf_code_init(&kernel->bpf);
	image_init(&kernel->image, LAYER_KERNEL, HOST_DOMAIN, "vmlinux", REASON_NONE);
	image_init(&kernel->elsewhere, LAYER_KERNEL, HOST_DOMAIN, "[unknown]",
		   UNNAMED_OUTSIDE_KERNEL);
	kernel->image.def.machine = EM_X86_64;
	kernel->image.def.word_size = 8;
}

void host_kernel_deinit(struct host_kernel *kernel)
{
	image_deinit(&kernel->image);
	image_deinit(&kernel->elsewhere);
	symtab_deinit(&kernel->core.table);
	kernel_file_deinit(&kernel->file);
	module_set_deinit(&kernel->modules);
	bpf_code_deinit(&kernel->bpf);
}

static struct error *read_build_id(struct host_kernel *kernel)
{
	AUTO_BUFFER struct buffer notes = { 0 };
	uint64_t offset;

	TRY(broker_read_listed(kernel->finder->link, KERNEL_NOTES_PATH, 1 << 20, &notes));
	notes_find_build_id(cursor_over(notes.data, notes.len), 4, &kernel->image.def.build_id,
			    &offset);
	return NULL;
}

struct error *host_kernel_use_file(struct host_kernel *kernel, const char *path)
{
	error_destroy(read_build_id(kernel));
	TRY(kernel_file_request(&kernel->file, kernel->finder->link, path));
	elf_file_close(&kernel->file.elf);
	return kernel_file_check_build_id(&kernel->file, &kernel->image.def.build_id,
					  kernel->finder->is_import ? "the recorded kernel"
								    : "the running kernel");
}

static struct error *add_core_line(struct host_kernel *kernel, const struct symbol_line *line)
{
	if (line->name[0] == '_' && strcmp(line->name, IDLE_SECTION_START) == 0)
		kernel->idle.start = line->address;
	if (line->name[0] == '_' && strcmp(line->name, IDLE_SECTION_END) == 0)
		kernel->idle.end = line->address;
	return core_symbols_add(&kernel->core, line);
}

static struct error *add_line(void *context, const struct symbol_line *line)
{
	struct host_kernel *kernel = context;

	if (!line->module)
		return kernel->loaded ? NULL : add_core_line(kernel, line);
	if (strcmp(line->module, "bpf") == 0)
		return bpf_code_name(&kernel->bpf, line->address, line->name);
	return module_set_add_symbol(&kernel->modules, line);
}

static struct error *read_kallsyms(struct host_kernel *kernel)
{
	AUTO_CLOSE int fd = -1;

	module_set_begin_symbols(&kernel->modules);

	struct error *error = broker_open_listed(kernel->finder->link, KALLSYMS_PATH, &fd);

	error = error ?: symbol_lines_read(fd, add_line, kernel);
	module_set_end_symbols(&kernel->modules, !error);
	return error;
}

static void find_vmlinux(struct host_kernel *kernel)
{
	const struct wanted wanted = file_finder_describe(kernel->finder, &kernel->image, 0);
	CLEANUP(found_file_deinit) struct found_file found = { 0 };

	if (!search_debug_file(&kernel->finder->search, &wanted, NULL, &found))
		return;

	AUTO_ERROR struct error *error = kernel_file_adopt(
		&kernel->file, image_text(&kernel->image, "%s", found.path), &found.elf);

	elf_file_close(&kernel->file.elf);
	if (error)
		kernel->file.stext = 0;
}

static struct reason explain_unplaced(struct host_kernel *kernel, const struct error *error)
{
	if (kernel->finder->is_import)
		return (struct reason){ .code = UNNAMED_KERNEL_NOT_RECORDED };
	if (!error)
		return (struct reason){ .code = UNNAMED_KERNEL_HIDDEN };
	return (struct reason){ .code = UNNAMED_KALLSYMS_UNREADABLE,
				.detail = image_text(&kernel->image, "%s", error->message) };
}

void host_kernel_load(struct host_kernel *kernel)
{
	struct image *image = &kernel->image;

	if (kernel->loaded)
		return;
	error_destroy(read_build_id(kernel));
	error_destroy(bpf_code_list(&kernel->bpf, kernel->finder->link));

	AUTO_ERROR struct error *error = read_kallsyms(kernel);

	kernel->loaded = true;
	if (error || !kernel->core.start || !kernel->core.end) {
		kernel->elsewhere.def.why_unnamed = image->def.why_unnamed =
			explain_unplaced(kernel, error);
		return;
	}

	bool has_functions = kernel->core.table.entries.len > MAX_MARKERS;

	image->def.placement = PLACED_AFTER_STEXT;
	image->bias = image->def.base = kernel->core.start;
	if (!has_functions && !kernel->file.stext)
		find_vmlinux(kernel);
	if (kernel->file.stext) {
		symtab_deinit(&kernel->core.table);
		image->def.path = kernel->file.path;
		image->bias = kernel->file.stext;
		image->symbols = &kernel->file.symbols;
	} else if (has_functions) {
		symtab_finish(&kernel->core.table, true);
		image->symbols = &kernel->core.table;
	} else {
		image->def.why_unnamed.code = UNNAMED_OTHER_KERNEL;
	}
}

struct location host_kernel_locate(struct host_kernel *kernel, uint64_t address, uint64_t time)
{
	struct location location;

	host_kernel_load(kernel);
	if (kernel->image.def.placement != PLACED_AFTER_STEXT) {
		if (address >= LINUX_WINDOW && address < LINUX_KERNEL_END &&
		    !module_set_find(&kernel->modules, address, time))
			return image_locate(&kernel->image, address);
	} else if (address >= kernel->core.start && address < kernel->core.end) {
		return image_locate(&kernel->image, address);
	}
	if (module_set_lacks_symbols(&kernel->modules, address, time) ||
	    (!module_set_find(&kernel->modules, address, time) &&
	     bpf_code_lacks_name(&kernel->bpf, kernel->finder->link, address, time)))
		error_destroy(read_kallsyms(kernel));
	if (bpf_code_locate(&kernel->bpf, address, time, &location))
		return location;
	if (module_set_locate(&kernel->modules, address, time, &location))
		return location;
	return image_locate(&kernel->elsewhere, address);
}

static enum idle_role role_at(struct host_kernel *kernel, uint64_t address, uint64_t time)
{
	return idle_role_of(&kernel->idle, host_kernel_locate(kernel, address, time));
}

bool host_kernel_is_idling(struct host_kernel *kernel, const struct sample_message *sample)
{
	const uint64_t time = sample->header.time;
	const enum idle_role innermost = role_at(kernel, sample->addresses[0], time);
	enum idle_role caller = CODE_WORKS;

	if (sample->pid != 0)
		return innermost == CODE_IDLES;
	/* Without names, the task is all there is to go by. */
	if (!kernel->image.symbols)
		return !(sample->flags & SAMPLE_OUTSIDE_NAMESPACE);
	if (idle_needs_caller(innermost) && sample->inner_frames > 1)
		caller = role_at(kernel, sample->addresses[1] - 1, time);
	return is_idling(innermost, caller);
}
