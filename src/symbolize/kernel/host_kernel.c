/*
 * Names the host's kernel addresses from the running kernel's kallsyms. For samples of the past,
 * that is done only if it is the same build, and it is moved to where the kernel lay then.
 */
#include "host_kernel.h"

#include <string.h>

#include <xprof/arch/paging.h>
#include <xprof/base/io.h>

#include "elf/notes.h"

#define NOTES_MAX_BYTES (1U << 20)
/* Places in a stub of Xen's hypercall page. */
#define HVM_STUB_CALL 5
#define HVM_STUB_RETURN 8
#define PV_STUB_RETURN 13

void host_kernel_init(struct host_kernel *kernel, struct file_finder *finder,
		      const struct arch *arch)
{
	*kernel = (struct host_kernel){ .finder = finder,
					.arch = arch,
					.modules = { .finder = finder, .arch = arch } };
	bpf_code_init(&kernel->bpf);
	image_init(&kernel->image, LAYER_KERNEL, HOST_DOMAIN, "vmlinux", REASON_NONE);
	image_init(&kernel->elsewhere, LAYER_KERNEL, HOST_DOMAIN, "[unknown]",
		   UNNAMED_OUTSIDE_KERNEL);
	kernel->image.def.machine = arch->elf_machine;
	kernel->image.def.word_size = arch->word_size;
}

void host_kernel_deinit(struct host_kernel *kernel)
{
	AUTO_CLOSE int unread = read_ahead_finish(&kernel->kallsyms);

	image_deinit(&kernel->image);
	image_deinit(&kernel->elsewhere);
	symtab_deinit(&kernel->core.table);
	kernel_file_deinit(&kernel->file);
	module_set_deinit(&kernel->modules);
	bpf_code_deinit(&kernel->bpf);
}

static bool is_past(const struct host_kernel *kernel)
{
	return origin_is_past(&kernel->finder->origin);
}

/* Of size 0 if it is not known. */
static struct build_id running_build_id(const struct host_kernel *kernel)
{
	AUTO_BUFFER struct buffer notes = { 0 };
	struct build_id id = { 0 };
	uint64_t offset;

	error_destroy(broker_read_listed(kernel->finder->link, KERNEL_NOTES_PATH, NOTES_MAX_BYTES,
					 &notes));
	notes_find_build_id(cursor_over(notes.data, notes.len), 4, &id, &offset);
	return id;
}

struct error *host_kernel_use_file(struct host_kernel *kernel, const char *path)
{
	TRY(kernel_file_request(&kernel->file, kernel->finder->link, path));
	elf_file_close(&kernel->file.elf);
	/* Which build a kernel of the past was may show only in kallsyms. */
	if (is_past(kernel))
		host_kernel_load(kernel);
	else
		kernel->image.def.build_id = running_build_id(kernel);
	return kernel_file_check_build_id(&kernel->file, &kernel->image.def.build_id,
					  is_past(kernel) ? "the recorded kernel"
							  : "the running kernel");
}

static struct error *add_core_line(struct host_kernel *kernel, const struct symbol_line *line)
{
	if (is_past(kernel) && !kernel->own_anchor &&
	    strcmp(line->name, kernel->finder->origin.kernel.anchor) == 0)
		kernel->own_anchor = line->address;
	if (line->name[0] == '_' && strcmp(line->name, IDLE_SECTION_START) == 0)
		kernel->idle.start = line->address;
	if (line->name[0] == '_' && strcmp(line->name, IDLE_SECTION_END) == 0)
		kernel->idle.end = line->address;
	if (line->name[0] == 'h' && strcmp(line->name, "hypercall_page") == 0)
		kernel->hypercall_page = line->address;
	kernel->unwinds_by_orc |= line->name[0] == 'u' && strcmp(line->name, "unwind_init") == 0;
	return core_symbols_add(&kernel->core, line);
}

/* Nothing says that the modules of another boot were the same builds. */
static bool is_same_boot(const struct host_kernel *kernel)
{
	const struct origin *origin = &kernel->finder->origin;

	return origin->when == ORIGIN_THIS_BOOT && kernel->own_anchor == origin->kernel.start;
}

static struct error *add_line(void *context, const struct symbol_line *line)
{
	struct host_kernel *kernel = context;

	if (!line->module)
		return kernel->loaded ? NULL : add_core_line(kernel, line);
	if (is_past(kernel))
		return is_same_boot(kernel) ? module_set_add_symbol(&kernel->modules, line) : NULL;
	if (strcmp(line->module, "bpf") == 0)
		return bpf_code_name(&kernel->bpf, line->address, line->name);
	return module_set_add_symbol(&kernel->modules, line);
}

static struct error *read_kallsyms(struct host_kernel *kernel)
{
	AUTO_CLOSE int fd = read_ahead_finish(&kernel->kallsyms);

	module_set_begin_symbols(&kernel->modules);

	struct error *error =
		fd >= 0 ? NULL : broker_open_listed(kernel->finder->link, KALLSYMS_PATH, &fd);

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

static void leave_unnamed(struct host_kernel *kernel, struct reason why)
{
	kernel->elsewhere.def.why_unnamed = kernel->image.def.why_unnamed = why;
}

/* Once core has the bounds at the samples' time, and symbols that lie slide below them, or none. */
static void choose_symbols(struct host_kernel *kernel, uint64_t slide)
{
	struct image *image = &kernel->image;

	image->def.placement = PLACED_AFTER_STEXT;
	image->def.base = kernel->core.start;
	if (!kernel->has_kallsyms && !kernel->file.stext)
		find_vmlinux(kernel);
	if (kernel->file.stext) {
		symtab_deinit(&kernel->core.table);
		image->def.path = kernel->file.path;
		image->bias = kernel->file.stext;
		image->symbols = &kernel->file.symbols;
	} else if (kernel->has_kallsyms) {
		symtab_finish(&kernel->core.table, true);
		image->bias = kernel->core.start - slide;
		image->symbols = &kernel->core.table;
	} else {
		image->def.why_unnamed.code = UNNAMED_OTHER_KERNEL;
	}
}

static struct error *read_core(struct host_kernel *kernel)
{
	TRY(read_kallsyms(kernel));
	kernel->has_kallsyms = kernel->core.start && kernel->core.end;
	return NULL;
}

static void load_running(struct host_kernel *kernel)
{
	kernel->image.def.build_id = running_build_id(kernel);
	error_destroy(bpf_code_list(&kernel->bpf, kernel->finder->link));

	AUTO_ERROR struct error *error = read_core(kernel);

	if (error)
		leave_unnamed(kernel, (struct reason){ .code = UNNAMED_KALLSYMS_UNREADABLE,
						       .detail = image_text(&kernel->image, "%s",
									    error->message) });
	else if (!kernel->has_kallsyms)
		leave_unnamed(kernel, (struct reason){ .code = UNNAMED_KERNEL_HIDDEN });
	else
		choose_symbols(kernel, 0);
}

static bool may_be_running(const struct origin *origin, const struct build_id *own)
{
	return origin->kernel.build_id.size ? build_id_equal(&origin->kernel.build_id, own)
					    : origin->when == ORIGIN_THIS_BOOT;
}

bool host_kernel_is_coming(struct host_kernel *kernel)
{
	if (kernel->loaded || kernel->has_tried_reading_ahead || !is_past(kernel))
		return read_ahead_is_busy(&kernel->kallsyms);
	kernel->has_tried_reading_ahead = true;

	const struct build_id own = running_build_id(kernel);
	int fd = -1;

	if (may_be_running(&kernel->finder->origin, &own))
		error_destroy(broker_open_listed(kernel->finder->link, KALLSYMS_PATH, &fd));
	if (fd >= 0)
		read_ahead_begin(&kernel->kallsyms, fd);
	return read_ahead_is_busy(&kernel->kallsyms);
}

/* Without a build id, it must be this boot's kernel, and lie in the same place. */
static bool borrow_kallsyms(struct host_kernel *kernel, const struct origin *origin)
{
	const struct origin_kernel *then = &origin->kernel;
	const struct build_id own = running_build_id(kernel);

	if (!may_be_running(origin, &own))
		return false;
	error_destroy(read_core(kernel));
	kernel->has_kallsyms &= kernel->own_anchor && (then->build_id.size || is_same_boot(kernel));
	if (!kernel->has_kallsyms)
		return false;

	const uint64_t slide = then->start - kernel->own_anchor;

	kernel->image.def.build_id = own;
	kernel->core.start += slide;
	kernel->core.end += slide;
	if (kernel->hypercall_page)
		kernel->hypercall_page += slide;
	if (kernel->idle.start)
		kernel->idle = (struct idle_section){ kernel->idle.start + slide,
						      kernel->idle.end + slide };
	choose_symbols(kernel, slide);
	return true;
}

/* perf gives the address of _text where kallsyms has that. */
static bool find_stext(const struct arch *arch, const struct origin_kernel *then, uint64_t *stext)
{
	const char *since = arch->addresses.linux_head_since;

	if (strcmp(then->anchor, "_stext") == 0)
		return true;
	if (!since || strverscmp(then->release, since) < 0)
		return false;
	*stext += arch->addresses.linux_head_bytes;
	return true;
}

static void load_past(struct host_kernel *kernel, const struct origin *origin)
{
	const struct origin_kernel *then = &origin->kernel;

	if (then->start && borrow_kallsyms(kernel, origin))
		return;
	symtab_deinit(&kernel->core.table);
	kernel->core = (struct core_symbols){ .start = then->start, .end = then->end };

	/* Without a build id no vmlinux is used, and so none is placed wrongly. */
	if (then->start && find_stext(kernel->arch, then, &kernel->core.start))
		kernel->image.def.build_id = then->build_id;
	if (then->start && then->end > then->start)
		choose_symbols(kernel, 0);
	else
		leave_unnamed(kernel, (struct reason){ .code = UNNAMED_KERNEL_NOT_RECORDED });
}

void host_kernel_load(struct host_kernel *kernel)
{
	if (kernel->loaded)
		return;
	if (is_past(kernel))
		load_past(kernel, &kernel->finder->origin);
	else
		load_running(kernel);
	kernel->loaded = true;
}

/* Whether code has been loaded there that kallsyms did not have yet. */
static bool lacks_name(struct host_kernel *kernel, uint64_t address, uint64_t time)
{
	if (is_past(kernel))
		return false;
	return module_set_lacks_symbols(&kernel->modules, address, time) ||
	       (!module_set_find(&kernel->modules, address, time) &&
		bpf_code_lacks_name(&kernel->bpf, kernel->finder->link, address, time));
}

struct location host_kernel_locate(struct host_kernel *kernel, uint64_t address, uint64_t time)
{
	struct location location;

	host_kernel_load(kernel);
	if (kernel->image.def.placement != PLACED_AFTER_STEXT) {
		if (range_has(kernel->arch->addresses.linux_kernel, address) &&
		    !module_set_find(&kernel->modules, address, time))
			return image_locate(&kernel->image, address);
	} else if (address >= kernel->core.start && address < kernel->core.end) {
		return image_locate(&kernel->image, address);
	}
	if (lacks_name(kernel, address, time))
		error_destroy(read_kallsyms(kernel));
	if (bpf_code_locate(&kernel->bpf, address, time, &location))
		return location;
	if (module_set_locate(&kernel->modules, address, time, &location))
		return location;
	return image_locate(&kernel->elsewhere, address);
}

/*
 * A PV kernel's stub saves two registers around its hypercall, which is at the offset where an HVM
 * kernel's has just made its own. Only then can the number have given way to a result.
 */
static bool has_bare_stack(uint64_t offset, const uint64_t *registers)
{
	const struct arch_hypercalls *convention = &host_arch->hypercalls;
	const uint64_t in_stub = offset % convention->stub_bytes;

	if (in_stub == HVM_STUB_RETURN)
		return registers &&
		       registers[convention->number] != offset / convention->stub_bytes;
	return !in_stub || in_stub == HVM_STUB_CALL || in_stub == PV_STUB_RETURN;
}

/*
 * Xen writes the code of that page, so ORC does not describe it. Linux either stops there, or takes
 * whatever is on top of the stack for the return address.
 */
size_t host_kernel_find_gap(struct host_kernel *kernel, const struct sample_message *sample)
{
	host_kernel_load(kernel);
	if (!kernel->has_kallsyms || !kernel->hypercall_page || !kernel->unwinds_by_orc)
		return SIZE_MAX;
	for (size_t depth = 0; depth < sample->inner_frames; depth++) {
		const uint64_t offset = sample->addresses[depth] - kernel->hypercall_page;

		if (offset < XEN_PAGE_BYTES &&
		    (depth + 1 == sample->inner_frames ||
		     !has_bare_stack(offset, depth ? NULL : sample_kernel_registers(sample))))
			return depth;
	}
	return SIZE_MAX;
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

	if (is_past(kernel) && !kernel->has_kallsyms)
		return false;
	if (sample->pid != 0)
		return innermost == CODE_IDLES;
	/* Without names, the task is all there is to go by. */
	if (!kernel->image.symbols)
		return !(sample->flags & SAMPLE_OUTSIDE_NAMESPACE);
	if (idle_needs_caller(innermost) && sample->inner_frames > 1)
		caller = role_at(kernel, sample->addresses[1] - 1, time);
	return is_idling(innermost, caller);
}
