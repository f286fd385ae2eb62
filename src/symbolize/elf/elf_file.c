/* An ELF file's headers, segments and sections, through libelf. */
#include "elf_file.h"

#include <sys/stat.h>
#include <zstd.h>

#include <xprof/base/io.h>
#include <xprof/symbolize/unpack.h>

#include "notes.h"

#define MAX_SEGMENTS 4096
#define NOTES_MAX_BYTES (1U << 20)
#define UNPACKED_MAX_BYTES (UINT64_C(2) << 30)
#define PERF_BUILD_ID_BYTES 20
#define SECTION_IS_ZSTD 2 /* ELFCOMPRESS_ZSTD, which older headers lack */

static struct error *malformed(void)
{
	return error_new("not a valid ELF file: %s", elf_errmsg(-1));
}

static void read_notes(struct elf_file *file, uint64_t offset, uint64_t size, uint64_t alignment,
		       struct program_notes *notes)
{
	if (size > NOTES_MAX_BYTES || offset > INT64_MAX)
		return;

	const Elf_Data *data = elf_getdata_rawchunk(file->elf, (int64_t)offset, size, ELF_T_BYTE);
	const struct cursor bytes = cursor_over(data ? data->d_buf : NULL, data ? data->d_size : 0);
	uint64_t within;

	program_notes_add(notes, bytes, alignment);
	if (!file->build_id.size && notes_find_build_id(bytes, alignment, &file->build_id, &within))
		file->note_is_loaded =
			elf_file_address_of(file, offset + within, &file->note_address);
}

static void read_id(struct cursor bytes, struct build_id *id)
{
	*id = (struct build_id){ .size = (uint8_t)MIN(bytes.left, BUILD_ID_MAX) };
	cursor_read(&bytes, id->size, id->bytes);
}

/* A supplementary file has the same checksum as those that link to it. */
static bool read_debug_sup(const struct elf_file *file, bool of_supplement, const char **path,
			   struct build_id *id)
{
	struct cursor link = elf_file_contents(file, ".debug_sup");

	cursor_u16(&link); /* the version */
	if (cursor_u8(&link) != of_supplement || link.failed)
		return false;
	*path = cursor_string(&link);

	const uint64_t size = cursor_varint(&link);

	read_id(cursor_slice(&link, size), id);
	return true;
}

bool elf_file_alt_link(const struct elf_file *file, const char **path, struct build_id *id)
{
	struct cursor link = elf_file_contents(file, ".gnu_debugaltlink");

	if (!link.left)
		return read_debug_sup(file, false, path, id);
	*path = cursor_string(&link);
	read_id(link, id);
	return true;
}

bool elf_file_is_build(const struct elf_file *file, const struct build_id *recorded)
{
	struct build_id as_perf = { .size = PERF_BUILD_ID_BYTES };

	memcpy(as_perf.bytes, file->build_id.bytes, MIN(file->build_id.size, as_perf.size));
	return build_id_equal(&file->build_id, recorded) ||
	       (file->build_id.size && build_id_equal(&as_perf, recorded));
}

struct error *elf_file_add_segment(struct elf_file *file, const GElf_Phdr *segment, bool executable)
{
	if (segment->p_type == PT_LOAD && !!(segment->p_flags & PF_X) == executable)
		TRY_ALLOC(vec_push(&file->segments,
				   (struct segment){ segment->p_offset, segment->p_vaddr,
						     segment->p_filesz }));
	return NULL;
}

static struct error *read_headers(struct elf_file *file)
{
	struct program_notes notes = { 0 };
	GElf_Ehdr header;
	GElf_Phdr segment;
	GElf_Shdr section;
	size_t count;

	if (elf_kind(file->elf) != ELF_K_ELF)
		return error_new("not an ELF file");
	if (!gelf_getehdr(file->elf, &header) || elf_getphdrnum(file->elf, &count) < 0)
		return malformed();
	if (count > MAX_SEGMENTS)
		return error_new("not a valid ELF file: it has %zu segments", count);
	TRY_ALLOC(file->unpacked = calloc(1, sizeof(*file->unpacked)));
	file->machine = header.e_machine;
	file->is_relocatable = header.e_type == ET_REL;
	file->word_size = header.e_ident[EI_CLASS] == ELFCLASS32 ? 4 : 8;

	for (int executable = 1; executable >= 0; executable--) {
		file->code_segments = file->segments.len;
		for (int i = 0; i < (int)count && gelf_getphdr(file->elf, i, &segment); i++)
			TRY(elf_file_add_segment(file, &segment, executable));
	}
	for (int i = 0; i < (int)count && gelf_getphdr(file->elf, i, &segment); i++)
		if (segment.p_type == PT_NOTE)
			read_notes(file, segment.p_offset, segment.p_filesz, segment.p_align,
				   &notes);
	for (Elf_Scn *at = NULL; !file->build_id.size && (at = elf_nextscn(file->elf, at));)
		if (gelf_getshdr(at, &section) && section.sh_type == SHT_NOTE)
			read_notes(file, section.sh_offset, section.sh_size, section.sh_addralign,
				   &notes);
	if (!file->build_id.size)
		file->build_id = notes.go_id;
	if (!file->build_id.size && !count)
		read_debug_sup(file, true, &(const char *){ NULL }, &file->build_id);
	file->is_go = notes.is_go;
	return NULL;
}

struct error *elf_file_init(struct elf_file *file, int fd)
{
	elf_version(EV_CURRENT);
	*file = (struct elf_file){ .elf = elf_begin(fd, ELF_C_READ, NULL), .fd = fd };
	if (file->elf)
		return read_headers(file);
	close(fd);
	return malformed();
}

struct error *elf_file_init_memory(struct elf_file *file, void *bytes, size_t size)
{
	elf_version(EV_CURRENT);
	*file = (struct elf_file){ .elf = elf_memory(bytes, size), .fd = -1 };
	return file->elf ? read_headers(file) : malformed();
}

struct error *elf_file_init_unpacking(struct elf_file *file, const void *bytes, size_t size)
{
	AUTO_BUFFER struct buffer plain = { 0 };
	struct arena kept = { 0 };

	*file = (struct elf_file){ .fd = -1 };
	TRY(unpack(bytes, size, UNPACKED_MAX_BYTES / 2, &plain));

	char *copy = plain.len ? arena_copy(&kept, plain.data, plain.len) : NULL;
	struct error *error =
		copy ? elf_file_init_memory(file, copy, plain.len) : error_new("not an ELF file");

	if (!error) {
		*file->unpacked = kept;
		return NULL;
	}
	elf_file_close(file);
	arena_deinit(&kept);
	return error;
}

struct error *elf_file_init_packed(struct elf_file *file, int fd)
{
	AUTO_BUFFER struct buffer packed = { 0 };
	uint8_t magic[8];
	size_t got;
	AUTO_ERROR struct error *error = read_at(fd, 0, magic, sizeof(magic), &got);

	if (error || !is_packed(magic, got))
		return elf_file_init(file, fd);

	AUTO_CLOSE int taken = fd;

	*file = (struct elf_file){ .fd = -1 };
	TRY(read_to_end(taken, UNPACKED_MAX_BYTES / 8, &packed));
	return elf_file_init_unpacking(file, packed.data, packed.len);
}

bool elf_file_reread_is_same(const struct elf_file *file)
{
	/* The descriptor is only borrowed. */
	CLEANUP(elf_file_deinit)
	struct elf_file again = { .elf = elf_begin(file->fd, ELF_C_READ, NULL), .fd = -1 };
	AUTO_ERROR struct error *error = again.elf ? read_headers(&again) : malformed();
	GElf_Ehdr then, now;

	return !error && build_id_equal(&again.build_id, &file->build_id) &&
	       gelf_getehdr(file->elf, &then) && gelf_getehdr(again.elf, &now) &&
	       memcmp(&then, &now, sizeof(now)) == 0;
}

void elf_file_close(struct elf_file *file)
{
	if (!file->elf)
		return;
	elf_end(TAKE(file->elf));
	close_fd(&file->fd);
	if (file->unpacked)
		arena_deinit(file->unpacked);
	free(TAKE(file->unpacked));
}

void elf_file_deinit(struct elf_file *file)
{
	elf_file_close(file);
	vec_deinit(&file->segments);
	*file = (struct elf_file){ 0 };
}

bool elf_file_address_of(const struct elf_file *file, uint64_t offset, uint64_t *address)
{
	vec_each(segment, &file->segments) {
		if (offset - segment->offset < segment->size) {
			*address = offset - segment->offset + segment->address;
			return true;
		}
	}
	return false;
}

static bool read_bytes(void *context, uint64_t offset, void *to, size_t size)
{
	const struct elf_file *file = context;
	size_t got = 0;

	if (file->fd < 0) {
		const char *bytes = elf_rawfile(file->elf, &got);
		struct cursor image = cursor_over(bytes, got);

		cursor_take(&image, offset);
		cursor_read(&image, size, to);
		return !image.failed;
	}

	AUTO_ERROR struct error *error = read_at(file->fd, offset, to, size, &got);

	return !error && got == size;
}

struct file_reader elf_file_reader(const struct elf_file *file)
{
	struct stat status;
	size_t size = 0;

	if (file->fd < 0)
		elf_rawfile(file->elf, &size);
	else if (fstat(file->fd, &status) == 0)
		size = (size_t)status.st_size;
	return (struct file_reader){ read_bytes, (void *)(uintptr_t)file, size };
}

bool elf_file_read(const struct elf_file *file, uint64_t address, void *to, size_t size)
{
	vec_each(segment, &file->segments) {
		uint64_t within = address - segment->address;

		if (within < segment->size && size <= segment->size - within)
			return read_bytes((void *)(uintptr_t)file,
					  saturating_add(segment->offset, within), to, size);
	}
	return false;
}

static bool is_code(Elf_Scn *section, GElf_Shdr *header)
{
	return section && gelf_getshdr(section, header) && (header->sh_flags & SHF_EXECINSTR) &&
	       (header->sh_flags & SHF_ALLOC);
}

struct error *elf_file_code(const struct elf_file *file, segment_vec *code)
{
	GElf_Shdr header;

	for (Elf_Scn *at = NULL; code->len < MAX_SEGMENTS && (at = elf_nextscn(file->elf, at));)
		if (is_code(at, &header))
			TRY_ALLOC(vec_push(code, (struct segment){ header.sh_offset, header.sh_addr,
								   header.sh_size }));
	if (!code->len && file->segments.len)
		TRY_ALLOC(vec_push(code, file->segments.data[0]));
	return NULL;
}

const char *elf_file_string(const Elf_Data *strings, uint64_t offset)
{
	struct cursor table =
		cursor_over(strings ? strings->d_buf : NULL, strings ? strings->d_size : 0);

	cursor_take(&table, offset);
	return cursor_string(&table);
}

const char *elf_file_section_name(const struct elf_file *file, const GElf_Shdr *header)
{
	size_t names;

	if (elf_getshdrstrndx(file->elf, &names) < 0)
		return "";
	return elf_strptr(file->elf, names, header->sh_name) ?: "";
}

Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header)
{
	for (Elf_Scn *at = NULL; (at = elf_nextscn(file->elf, at)) && gelf_getshdr(at, header);)
		if (strcmp(elf_file_section_name(file, header), name) == 0)
			return at;
	return NULL;
}

bool elf_file_has_section(const struct elf_file *file, const char *name)
{
	GElf_Shdr header;

	return elf_file_section(file, name, &header);
}

static Elf_Type contents_type(const GElf_Shdr *header)
{
	switch (header->sh_type) {
	case SHT_SYMTAB:
		return ELF_T_SYM;
	case SHT_SYMTAB_SHNDX:
		return ELF_T_WORD;
	case SHT_RELA:
		return ELF_T_RELA;
	default:
		return ELF_T_BYTE;
	}
}

static bool unpack_zstd_section(const struct elf_file *file, Elf_Scn *section, GElf_Shdr *header,
				size_t size)
{
	Elf_Data *data = elf_getdata(section, NULL);
	size_t skip = gelf_fsize(file->elf, ELF_T_CHDR, 1, EV_CURRENT);
	void *plain = data && data->d_size > skip ? arena_alloc(file->unpacked, size) : NULL;

	if (!plain ||
	    ZSTD_decompress(plain, size, (char *)data->d_buf + skip, data->d_size - skip) != size)
		return false;
	data->d_buf = plain;
	data->d_size = header->sh_size = size;
	data->d_type = contents_type(header);
	header->sh_flags &= ~(uint64_t)SHF_COMPRESSED;
	return gelf_update_shdr(section, header);
}

Elf_Data *elf_file_section_data(const struct elf_file *file, Elf_Scn *section)
{
	GElf_Shdr header;
	GElf_Chdr packed;

	if (!section || !gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS)
		return NULL;
	if ((header.sh_flags & SHF_COMPRESSED) &&
	    (!gelf_getchdr(section, &packed) || packed.ch_size > UNPACKED_MAX_BYTES ||
	     !(packed.ch_type == SECTION_IS_ZSTD
		       ? unpack_zstd_section(file, section, &header, packed.ch_size)
		       : elf_compress(section, 0, 0) >= 0)))
		return NULL;

	Elf_Data *data = elf_getdata(section, NULL);

	return data && data->d_buf && data->d_size ? data : NULL;
}

struct cursor elf_file_contents(const struct elf_file *file, const char *name)
{
	GElf_Shdr header;
	const Elf_Data *data =
		file && file->elf
			? elf_file_section_data(file, elf_file_section(file, name, &header))
			: NULL;

	return data ? cursor_over(data->d_buf, data->d_size) : cursor_over(NULL, 0);
}

bool elf_file_is_go(const struct elf_file *file)
{
	return file->is_go || elf_file_has_section(file, ".go.buildinfo") ||
	       elf_file_has_section(file, ".gopclntab");
}

bool elf_file_has_code(const struct elf_file *file)
{
	GElf_Shdr header;

	for (Elf_Scn *at = NULL; (at = elf_nextscn(file->elf, at));)
		if (is_code(at, &header))
			return header.sh_type != SHT_NOBITS;
	return file->code_segments && file->segments.data[0].size;
}

bool elf_file_code_bias(const struct elf_file *file, uint64_t *bias)
{
	for (size_t i = 0; i < file->code_segments; i++) {
		const struct segment *segment = &file->segments.data[i];

		if (i && *bias != segment->address - segment->offset)
			return false;
		*bias = segment->address - segment->offset;
	}
	return file->code_segments;
}
