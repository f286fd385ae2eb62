#include "recorded_kernel.h"

#include <elf.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>

#include <xprof/base/io.h>

#define KERNEL_NAME "[kernel.kallsyms]"
#define KALLSYMS_MAX_BYTES (256U << 20)
#define MAX_MODULES 65536

bool is_kernel_mapping(const struct mapping_message *mapping)
{
	return strncmp(mapping->path, KERNEL_NAME, strlen(KERNEL_NAME)) == 0;
}

/* "/lib/modules/.../snd-pcm.ko.xz" and "[snd_pcm]" are both snd_pcm. */
static void name_module(const char *path, struct recorded_module *module)
{
	SET_TEXT(module->name, basename(path) + (path[0] == '['));
	module->name[strcspn(module->name, ".]")] = '\0';
	for (char *dash = module->name; (dash = strchr(dash, '-'));)
		*dash = '_';
}

static void put_note(const struct build_id *id, struct buffer *notes)
{
	const Elf64_Nhdr header = { sizeof(ELF_NOTE_GNU), id->size, NT_GNU_BUILD_ID };

	buffer_append(notes, &header, sizeof(header));
	buffer_append(notes, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU));
	buffer_append(notes, id->bytes, id->size);
}

/* Gives the notes of the recorded kernel and of this machine's, and whether they are one build. */
static bool read_notes(const struct recorded_kernel *kernel, struct buffer *notes,
		       struct buffer *own_notes)
{
	error_destroy(read_path(KERNEL_NOTES_PATH, 1 << 20, own_notes));
	if (kernel->build_id.size)
		put_note(&kernel->build_id, notes);
	return notes->len && own_notes->len &&
	       memmem(own_notes->data, own_notes->len, notes->data, notes->len);
}

static void *read_own_symbols(void *own_symbols)
{
	error_destroy(read_path(KALLSYMS_PATH, KALLSYMS_MAX_BYTES, own_symbols));
	return NULL;
}

static void begin_reading(struct recorded_kernel *kernel)
{
	AUTO_BUFFER struct buffer own_notes = { 0 };
	AUTO_BUFFER struct buffer notes = { 0 };

	if (!kernel->is_read && read_notes(kernel, &notes, &own_notes))
		kernel->is_read = kernel->is_reading = !pthread_create(
			&kernel->reader, NULL, read_own_symbols, &kernel->own_symbols);
}

static void end_reading(struct recorded_kernel *kernel)
{
	if (kernel->is_reading)
		pthread_join(kernel->reader, NULL);
	kernel->is_reading = false;
}

struct error *recorded_kernel_add(struct recorded_kernel *kernel, const struct perf_header *header,
				  const struct mapping_message *mapping)
{
	struct recorded_module module = { .start = mapping->start, .size = mapping->size };

	if (kernel->broker)
		return NULL;
	if (is_kernel_mapping(mapping)) {
		SET_TEXT(kernel->anchor, mapping->path + strlen(KERNEL_NAME));
		kernel->anchor_address = mapping->offset;
		kernel->end = saturating_add(mapping->start, mapping->size);
		kernel->build_id = mapping->build_id.size
					   ? mapping->build_id
					   : perf_header_build_id(header, KERNEL_NAME);
		begin_reading(kernel);
	} else if (kernel->modules.len < MAX_MODULES) {
		name_module(mapping->path, &module);
		TRY_ALLOC(vec_push(&kernel->modules, module));
	}
	return NULL;
}

static uint64_t find_anchor(const struct recorded_kernel *kernel, const char *kallsyms)
{
	char pattern[sizeof(kernel->anchor) + 2];

	snprintf(pattern, sizeof(pattern), " %s\n", kernel->anchor);

	const char *found = strstr(kallsyms, pattern);

	while (found && found > kallsyms && found[-1] != '\n')
		found--;
	return found ? strtoull(found, NULL, 16) : 0;
}

static bool was_in_module(const struct recorded_kernel *kernel, uint64_t address, const char *name,
			  size_t length)
{
	vec_each(module, &kernel->modules)
		if (address - module->start < module->size)
			return strlen(module->name) == length &&
			       memcmp(module->name, name, length) == 0;
	return false;
}

/*
 * After a reboot the kernel lies elsewhere, and nothing says that its modules are the same
 * builds.
 */
static void put_moved_symbols(const struct recorded_kernel *kernel, const char *kallsyms,
			      uint64_t slide, bool same_boot, struct buffer *out)
{
	for (const char *line = kallsyms, *end; (end = strchr(line, '\n')); line = end + 1) {
		const char *bracket = memchr(line, '[', (size_t)(end - line));
		char *rest;
		uint64_t address = strtoull(line, &rest, 16);

		if (rest > end ||
		    (bracket && !(same_boot && was_in_module(kernel, address, bracket + 1,
							     strcspn(bracket + 1, "]\n")))))
			continue;
		if (slide)
			buffer_printf(out, "%" PRIx64, address + slide);
		line = slide ? rest : line;
		buffer_append(out, line, (size_t)(end + 1 - line));
	}
}

static size_t size_before_modules(const struct buffer *kallsyms)
{
	const uint8_t *bracket = memchr(kallsyms->data, '[', kallsyms->len);
	const uint8_t *end = memrchr(kallsyms->data, '\n',
				     bracket ? (size_t)(bracket - kallsyms->data) : kallsyms->len);

	return end ? (size_t)(end + 1 - kallsyms->data) : 0;
}

static void put_bounds(const struct recorded_kernel *kernel, struct buffer *out)
{
	uint64_t end = kernel->end;

	/* An old perf has the kernel reach to the first module, or to the end of memory. */
	vec_each(module, &kernel->modules)
		if (module->start > kernel->anchor_address)
			end = MIN(end, module->start);
	if (end > kernel->anchor_address)
		buffer_printf(out, "%" PRIx64 " T _stext\n%" PRIx64 " T _etext\n",
			      kernel->anchor_address, end);
}

static struct error *offer(struct broker *broker, const char *path, const struct buffer *contents)
{
	AUTO_CLOSE int fd = memfd_create("xprof-import", MFD_CLOEXEC);

	TRY_ALLOC(!contents->failed);
	if (fd < 0)
		return error_system(errno, "cannot make a file in memory");
	TRY(write_all(fd, contents->data, contents->len));
	broker_substitute(broker, path, take_fd(&fd));
	return NULL;
}

struct error *recorded_kernel_close(struct recorded_kernel *kernel,
				    const struct perf_header *header, bool may_be_this_boot,
				    struct broker *broker)
{
	AUTO_BUFFER struct buffer release = { 0 };

	kernel->broker = broker;
	kernel->may_be_this_boot = may_be_this_boot;
	kernel->major_version = strtol(header->release ?: "", NULL, 10);
	buffer_printf(&release, "%s\n", header->release ?: "");
	return offer(broker, RELEASE_PATH, &release);
}

struct error *recorded_kernel_offer(void *closed_kernel, bool *has_names)
{
	struct recorded_kernel *kernel = closed_kernel;
	struct broker *broker = kernel->broker;
	const bool may_be_this_boot = kernel->may_be_this_boot;
	AUTO_BUFFER struct buffer own_notes = { 0 };
	AUTO_BUFFER struct buffer notes = { 0 };
	AUTO_BUFFER struct buffer symbols = { 0 };

	*has_names = false;
	if (!kernel->anchor_address)
		return NULL;

	bool same_build = read_notes(kernel, &notes, &own_notes);

	end_reading(kernel);

	AUTO_BUFFER struct buffer own_symbols = kernel->own_symbols;

	kernel->own_symbols = (struct buffer){ 0 };
	if (!kernel->is_read && (same_build || (may_be_this_boot && !notes.len)))
		read_own_symbols(&own_symbols);
	kernel->is_read = true;

	uint64_t own_anchor = find_anchor(kernel, buffer_string(&own_symbols));
	uint64_t slide = kernel->anchor_address - own_anchor;

	*has_names = own_anchor && (same_build || (may_be_this_boot && !notes.len && !slide));
	if (*has_names) {
		size_t kept = slide ? 0 : size_before_modules(&own_symbols);

		put_moved_symbols(kernel, buffer_string(&own_symbols) + kept, slide,
				  may_be_this_boot && !slide, &symbols);
		own_symbols.len = kept;
		own_symbols.failed |= symbols.failed;
		buffer_append(&own_symbols, symbols.data, symbols.len);
		TRY(offer(broker, KALLSYMS_PATH, &own_symbols));
		return offer(broker, KERNEL_NOTES_PATH, &own_notes);
	}

	put_bounds(kernel, &symbols);
	TRY(offer(broker, KALLSYMS_PATH, &symbols));

	/* Before Linux 5 or so, _stext may lie after _text: a vmlinux would be placed wrongly. */
	if (strcmp(kernel->anchor, "_stext") != 0 && kernel->major_version < 5)
		return NULL;
	return offer(broker, KERNEL_NOTES_PATH, &notes);
}

void recorded_kernel_deinit(struct recorded_kernel *kernel)
{
	end_reading(kernel);
	buffer_deinit(&kernel->own_symbols);
	vec_deinit(&kernel->modules);
}
