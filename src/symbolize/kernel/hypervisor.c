/* Names Xen's addresses from xen-syms, or from /proc/xen/xensyms. */
#include "hypervisor.h"

#include <string.h>

void hypervisor_init(struct hypervisor *xen, struct file_finder *finder, const struct arch *arch)
{
	*xen = (struct hypervisor){ .finder = finder };
	image_init(&xen->image, LAYER_XEN, HOST_DOMAIN, "xen", UNNAMED_OUTSIDE_XEN);
	xen->image.def.placement = PLACED_AS_LINKED;
	xen->image.def.machine = arch->elf_machine;
	xen->image.def.word_size = arch->word_size;
}

void hypervisor_deinit(struct hypervisor *xen)
{
	image_deinit(&xen->image);
	symtab_deinit(&xen->core.table);
	kernel_file_deinit(&xen->file);
}

struct error *hypervisor_use_file(struct hypervisor *xen, const char *path)
{
	TRY(kernel_file_request(&xen->file, xen->finder->link, path));
	elf_file_close(&xen->file.elf);
	TRY(kernel_file_check_build_id(&xen->file, &xen->image.def.build_id, "the running Xen"));
	xen->image.def.path = path;
	xen->image.symbols = &xen->file.symbols;
	xen->loaded = true;
	return NULL;
}

/* Xen's table writes a static function as FILE#NAME, where xen-syms has the name alone. */
static struct error *add_line(void *context, const struct symbol_line *line)
{
	struct symbol_line plain = *line;
	const char *mark = strrchr(line->name, '#');

	if (mark && mark[1])
		plain.name = mark + 1;
	return core_symbols_add(context, &plain);
}

static struct error *read_own_table(struct hypervisor *xen)
{
	struct symtab *table = &xen->core.table;
	AUTO_CLOSE int fd = -1;

	TRY(broker_open_listed(xen->finder->link, XENSYMS_PATH, &fd));
	TRY(symbol_lines_read(fd, add_line, &xen->core));
	symtab_finish(table, true);
	if (!table->entries.len)
		return error_new("it is empty");

	struct symtab_entry *last = &table->entries.data[table->entries.len - 1];

	last->end = MAX(xen->core.end, last->start);
	xen->image.symbols = table;
	return NULL;
}

void hypervisor_load(struct hypervisor *xen)
{
	if (xen->loaded)
		return;
	xen->loaded = true;

	AUTO_ERROR struct error *error = read_own_table(xen);

	if (!error)
		return;
	symtab_deinit(&xen->core.table);
	if (file_finder_read_symbols(xen->finder, &xen->image, &xen->core.table))
		xen->image.symbols = &xen->core.table;
	else
		xen->image.def.why_unnamed =
			(struct reason){ .code = UNNAMED_XENSYMS_UNREADABLE,
					 .path = XENSYMS_PATH,
					 .detail = image_text(&xen->image, "%s", error->message) };
}

struct location hypervisor_locate(struct hypervisor *xen, uint64_t address)
{
	hypervisor_load(xen);
	return image_locate(&xen->image, address);
}
