#include "host_kernel.h"

#include <string.h>

#include <xprof/io.h>

#include "elf/notes.h"

#define MODULE_CHECK_INTERVAL (100 * NS_PER_MS)

void host_kernel_init(struct host_kernel *kernel, const struct broker_link *link)
{
	*kernel = (struct host_kernel){ .link = link };
	image_init(&kernel->image, LAYER_KERNEL, HOST_DOMAIN, "vmlinux", "");
	image_init(
		&kernel->elsewhere, LAYER_KERNEL, HOST_DOMAIN, "[unknown]",
		"they lie outside the kernel and its modules, as BPF programs and trampolines do");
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
}

static struct error *read_build_id(struct host_kernel *kernel)
{
	AUTO_BUFFER struct buffer notes = { 0 };
	AUTO_CLOSE int fd = -1;
	uint64_t offset;

	TRY(broker_open_listed(kernel->link, KERNEL_NOTES_PATH, &fd));
	TRY(read_to_end(fd, 1 << 20, &notes));
	notes_find_build_id(cursor_over(notes.data, notes.len), 4, &kernel->image.def.build_id,
			    &offset);
	return NULL;
}

struct error *host_kernel_use_file(struct host_kernel *kernel, const char *path)
{
	error_destroy(read_build_id(kernel));
	TRY(kernel_file_request(&kernel->file, kernel->link, path));
	elf_file_close(&kernel->file.elf);
	return kernel_file_check_build_id(&kernel->file, &kernel->image.def.build_id,
					  "the running kernel");
}

static struct error *add_line(void *context, const struct symbol_line *line)
{
	struct host_kernel *kernel = context;

	if (line->module)
		return module_set_add(&kernel->modules, line);
	return kernel->loaded ? NULL : core_symbols_add(&kernel->core, line);
}

static struct error *read_kallsyms(struct host_kernel *kernel)
{
	AUTO_CLOSE int fd = -1;

	TRY(broker_open_listed(kernel->link, KALLSYMS_PATH, &fd));

	struct error *error = symbol_lines_read(fd, add_line, kernel);

	if (error)
		module_set_deinit(&kernel->modules);
	module_set_finish(&kernel->modules);
	return error;
}

void host_kernel_load(struct host_kernel *kernel)
{
	struct image *image = &kernel->image;
	bool changed;

	if (kernel->loaded)
		return;
	error_destroy(read_build_id(kernel));
	error_destroy(module_set_refresh(&kernel->modules, kernel->link, &changed));

	AUTO_ERROR struct error *error = read_kallsyms(kernel);

	kernel->loaded = true;
	if (error) {
		image->def.unnamed = image_text(image, KALLSYMS_PATH ": %s", error->message);
		return;
	}
	if (!kernel->core.start || !kernel->core.end) {
		image->def.unnamed =
			"the kernel hides its addresses; record as root, with the sysctl "
			"kernel.kptr_restrict at 0 or 1";
		return;
	}

	image->def.placement = PLACED_AFTER_STEXT;
	image->bias = image->def.base = kernel->core.start;
	image->symbols = &kernel->core.table;
	if (kernel->file.stext) {
		symtab_deinit(&kernel->core.table);
		image->def.path = kernel->file.path;
		image->bias = kernel->file.stext;
		image->symbols = &kernel->file.symbols;
	}
	symtab_finish(&kernel->core.table, true);
}

struct location host_kernel_locate(struct host_kernel *kernel, uint64_t address, uint64_t time)
{
	struct location location;

	host_kernel_load(kernel);
	if (!kernel->image.symbols) {
		bool in_kernel = address >= LINUX_WINDOW && address < UINT64_C(0xffffffffc0000000);

		kernel->elsewhere.def.unnamed = kernel->image.def.unnamed;
		return image_locate(in_kernel ? &kernel->image : &kernel->elsewhere, address);
	}
	if (address >= kernel->core.start && address < kernel->core.end)
		return image_locate(&kernel->image, address);

	/* One module may have taken another's place. */
	if (is_linux_module_address(address) &&
	    time > kernel->modules_checked_at + MODULE_CHECK_INTERVAL) {
		bool changed;

		kernel->modules_checked_at = time;
		error_destroy(module_set_refresh(&kernel->modules, kernel->link, &changed));
		if (changed)
			error_destroy(read_kallsyms(kernel));
	}
	if (module_set_locate(&kernel->modules, address, &location))
		return location;
	return image_locate(&kernel->elsewhere, address);
}

bool host_kernel_is_idling(const struct host_kernel *kernel, uint64_t address)
{
	static const char *const marks[] = { "idle", "halt", "mwait", "xen_hypercall",
					     "poll_ioport" };
	const struct image *image = &kernel->image;
	const struct symtab *symbols = image->symbols;
	struct symbol_def symbol;
	struct location location;

	/* Idle drivers can be modules. Without a name, the task's own word is all there is. */
	if (module_set_locate(&kernel->modules, address, &location))
		symbols = location.image->symbols;
	else
		address += image->bias - image->def.base;
	if (!symbols || !symtab_find(symbols, address, &symbol))
		return !symbols;
	for (size_t i = 0; i < ARRAY_LEN(marks); i++)
		if (strstr(symbol.name, marks[i]))
			return true;
	return false;
}
