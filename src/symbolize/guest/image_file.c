/* Reads a guest's kernel from a stripped ELF file, an x86 vmlinuz or a list of symbols. */
#include "image_file.h"

#include <ctype.h>

#include <xprof/base/io.h>

#include "linux/kallsyms.h"

#define FILE_MAX_BYTES (256U << 20)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t\r"

/* From Linux's x86 boot protocol. */
#define SETUP_SECTORS_AT 0x1f1
#define BOOT_MAGIC_AT 0x202
#define PAYLOAD_AT 0x248
#define SECTOR_BYTES 512

static struct error *adopt_symbols(struct kernel_file *file, const struct kallsyms *table)
{
	struct text_ranges text = kallsyms_text(table);

	file->is_linux = true;
	file->stext = text.start;
	TRY_ALLOC(vec_push(&file->code, (struct segment){ 0, text.start, text.end - text.start }) &&
		  vec_push(&file->code, (struct segment){ 0, text.init_start,
							  text.init_end - text.init_start }));
	return kallsyms_functions(table, &file->symbols);
}

static struct error *read_stripped(struct kernel_file *file)
{
	CLEANUP(kallsyms_deinit) struct kallsyms table = { 0 };
	size_t budget = FILE_MAX_BYTES;

	vec_each(segment, &file->elf.segments) {
		if (!is_linux_code(segment->address) || segment->size > budget ||
		    segment->offset > INT64_MAX)
			continue;
		budget -= segment->size;

		const Elf_Data *data = elf_getdata_rawchunk(file->elf.elf, (int64_t)segment->offset,
							    segment->size, ELF_T_BYTE);

		if (data && kallsyms_decode(&table, cursor_over(data->d_buf, data->d_size),
					    segment->address))
			return adopt_symbols(file, &table);
	}
	return error_new(
		"it has no symbol table; give the unstripped image, such as the one in the "
		"debug package");
}

static bool find_payload(struct cursor file, struct cursor *payload)
{
	struct cursor header = file;

	cursor_take(&header, SETUP_SECTORS_AT);

	uint64_t sectors = cursor_u8(&header) ?: 4;

	cursor_take(&header, BOOT_MAGIC_AT - SETUP_SECTORS_AT - 1);

	const uint8_t *magic = cursor_take(&header, PAYLOAD_AT - BOOT_MAGIC_AT);

	cursor_take(&file, (sectors + 1) * SECTOR_BYTES + cursor_u32(&header));
	*payload = cursor_slice(&file, cursor_u32(&header));
	return magic && memcmp(magic, "HdrS", 4) == 0;
}

static struct error *read_vmlinuz(struct kernel_file *file, struct cursor payload)
{
	struct error *error =
		payload.left ? elf_file_init_unpacking(&file->elf, payload.at, payload.left)
			     : error_new("it is cut short");

	return error ? error_advise(error, "give a whole vmlinuz, or the ELF image")
		     : read_stripped(file);
}

/* "ADDRESS TYPE NAME". A fourth word names a module, and those are read from the guest. */
static struct error *read_list_line(struct kallsyms *table, char *line)
{
	char *rest = NULL, *end;
	const char *number = strtok_r(line, BLANKS, &rest);
	const char *type = number ? strtok_r(NULL, BLANKS, &rest) : NULL;
	const char *name = type ? strtok_r(NULL, BLANKS, &rest) : NULL;

	if (!name || type[1] || !isxdigit((unsigned char)*number) || strtok_r(NULL, BLANKS, &rest))
		return NULL;

	uint64_t address = strtoull(number, &end, 16);

	return *end ? NULL : kallsyms_add(table, address, *type, name);
}

static struct error *read_list(struct kernel_file *file, char *text)
{
	CLEANUP(kallsyms_deinit) struct kallsyms table = { 0 };
	uint64_t start;

	if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		text += strlen(BYTE_ORDER_MARK);
	for (char *line; (line = strsep(&text, "\n"));)
		TRY(read_list_line(&table, line));
	if (!kallsyms_find(&table, "_stext", &start))
		return error_new(
			"not an ELF file, a vmlinuz, or a System.map or kallsyms that lists "
			"_stext; give one of those");
	if (!start)
		return error_new("its addresses are hidden; copy /proc/kallsyms as root");
	if (!is_linux_code(start) || kallsyms_address(&table, "_etext") <= start)
		return error_new(
			"it does not list all the code of a 64-bit Linux; give the whole list");
	return adopt_symbols(file, &table);
}

/* Takes the descriptor. */
static struct error *load(struct kernel_file *file, int opened, bool is_elf)
{
	AUTO_BUFFER struct buffer bytes = { 0 };
	AUTO_CLOSE int fd = opened;
	struct cursor payload;

	if (is_elf) {
		TRY(elf_file_init(&file->elf, take_fd(&fd)));
		return read_stripped(file);
	}
	TRY(read_to_end(fd, FILE_MAX_BYTES, &bytes));
	if (find_payload(cursor_over(bytes.data, bytes.len), &payload))
		return read_vmlinuz(file, payload);
	buffer_append(&bytes, "", 1);
	TRY_ALLOC(!bytes.failed);
	return read_list(file, (char *)bytes.data);
}

struct error *guest_image_open(struct kernel_file *file, const struct broker_link *link,
			       const char *path)
{
	AUTO_ERROR struct error *as_elf =
		link ? kernel_file_request(file, link, path) : kernel_file_open(file, path);
	bool is_elf = file->elf.machine;
	int fd = -1;

	if (!as_elf)
		return NULL;
	kernel_file_deinit(file);
	*file = (struct kernel_file){ .path = path };

	AUTO_ERROR struct error *error =
		link ? broker_open_listed(link, path, &fd) : open_regular(path, &fd);

	if (error)
		return TAKE(as_elf);
	error = load(file, fd, is_elf);
	if (!error)
		return NULL;
	return is_elf ? TAKE(as_elf) : error_wrap(TAKE(error), "%s", path);
}
