/* The symbol tables of an ELF file that may have holes. A symbol in a hole is left out. */
#include "sparse_elf.h"

#include "symbol_entry.h"

#define MAX_SYMBOLS (4U << 20)
/* Many symbols may share one long name. */
#define NAMES_MAX_BYTES (128U << 20)

struct sparse_table {
	uint64_t symbols, strings, versions; /* offsets; the last is UINT64_MAX if there are none */
	uint64_t count, strings_size;
	bool has_hole;
};

static bool read_u32(const struct sparse_elf *elf, uint64_t offset, uint32_t *value)
{
	return file_reader_read(&elf->reader, offset, value, sizeof(*value));
}

/* The last symbol ends the chain that begins last. With holes, fewer are counted. */
static uint64_t count_by_gnu_hash(const struct sparse_elf *elf, uint64_t address)
{
	uint8_t room[4 * sizeof(uint32_t)];
	struct cursor header = sparse_elf_cursor(elf, address, room, sizeof(room));
	const uint64_t buckets = cursor_u32(&header), first = cursor_u32(&header);
	const uint64_t filter_bytes = (uint64_t)cursor_u32(&header) * elf->word_size;
	const uint64_t start = sparse_elf_offset(elf, address + sizeof(room) + filter_bytes);
	const uint64_t chains = start + buckets * sizeof(uint32_t);
	uint64_t last = 0;
	uint32_t value;

	if (header.failed || start >= elf->reader.size || buckets > MAX_SYMBOLS)
		return 0;
	for (uint64_t at = start; at < MIN(chains, elf->reader.size); at += sizeof(value))
		if (read_u32(elf, at, &value))
			last = MAX(last, value);
	if (last < first)
		return 0;
	while (last < MAX_SYMBOLS &&
	       read_u32(elf, chains + (last - first) * sizeof(value), &value) && !(value & 1))
		last++;
	return last + 1;
}

static uint64_t offset_of_tag(const struct sparse_elf *elf, uint64_t tag)
{
	const uint64_t address = sparse_elf_dynamic(elf, tag);

	return address ? sparse_elf_offset(elf, address) : UINT64_MAX;
}

static struct sparse_table find_dynamic_table(const struct sparse_elf *elf)
{
	const uint64_t gnu_hash = sparse_elf_dynamic(elf, DT_GNU_HASH);
	uint32_t count = 0;

	if (!read_u32(elf, saturating_add(offset_of_tag(elf, DT_HASH), sizeof(count)), &count))
		count = 0;
	return (struct sparse_table){
		.symbols = offset_of_tag(elf, DT_SYMTAB),
		.strings = offset_of_tag(elf, DT_STRTAB),
		.versions = offset_of_tag(elf, DT_VERSYM),
		.count = count || !gnu_hash ? count : count_by_gnu_hash(elf, gnu_hash),
		.strings_size = sparse_elf_dynamic(elf, DT_STRSZ),
	};
}

static size_t symbol_size(const struct sparse_elf *elf)
{
	return elf->word_size == 4 ? sizeof(Elf32_Sym) : sizeof(Elf64_Sym);
}

static struct sparse_table find_full_table(const struct sparse_elf *elf)
{
	GElf_Shdr symbols, strings;

	for (uint32_t i = 1; i < elf->section_count; i++)
		if (sparse_elf_section(elf, i, &symbols) && symbols.sh_type == SHT_SYMTAB &&
		    sparse_elf_section(elf, symbols.sh_link, &strings) &&
		    !((symbols.sh_flags | strings.sh_flags) & SHF_COMPRESSED))
			return (struct sparse_table){ .symbols = symbols.sh_offset,
						      .strings = strings.sh_offset,
						      .versions = UINT64_MAX,
						      .count = symbols.sh_size / symbol_size(elf),
						      .strings_size = strings.sh_size };
	return (struct sparse_table){ 0 };
}

static bool read_symbol(const struct sparse_elf *elf, uint64_t offset, GElf_Sym *symbol)
{
	Elf32_Sym narrow;

	if (elf->word_size == sizeof(uint64_t))
		return file_reader_read(&elf->reader, offset, symbol, sizeof(*symbol));
	if (!file_reader_read(&elf->reader, offset, &narrow, sizeof(narrow)))
		return false;
	*symbol = (GElf_Sym){ .st_name = narrow.st_name,
			      .st_info = narrow.st_info,
			      .st_shndx = narrow.st_shndx,
			      .st_value = narrow.st_value,
			      .st_size = narrow.st_size };
	return true;
}

/* One without a size would swallow those that lie in holes. */
static bool is_sized_function(const struct sparse_elf *elf, const GElf_Sym *symbol)
{
	const int type = GELF_ST_TYPE(symbol->st_info);
	const GElf_Phdr *segment = sparse_elf_segment_at(elf, symbol->st_value);

	return (type == STT_FUNC || type == STT_GNU_IFUNC) && symbol->st_size &&
	       symbol->st_shndx != SHN_UNDEF && segment && (segment->p_flags & PF_X);
}

/* GNU ld, which cannot fold functions, alone puts the hash table before the symbols. */
static bool linker_may_fold(const struct sparse_elf *elf)
{
	const uint64_t hash =
		sparse_elf_dynamic(elf, DT_GNU_HASH) ?: sparse_elf_dynamic(elf, DT_HASH);

	return hash > sparse_elf_dynamic(elf, DT_SYMTAB);
}

static struct error *add_functions(const struct sparse_elf *elf, struct sparse_table *from,
				   struct symtab *table)
{
	AUTO_BUFFER struct buffer name = { 0 };
	const size_t size = symbol_size(elf);
	const uint64_t in_file = (elf->reader.size - MIN(elf->reader.size, from->symbols)) / size;
	const bool may_fold = linker_may_fold(elf);
	bool was_global = false;
	size_t name_bytes = 0;

	for (uint64_t i = 1; i < MIN(MIN(from->count, in_file), MAX_SYMBOLS); i++) {
		GElf_Versym version = 0;
		GElf_Sym symbol;

		if (name_bytes > NAMES_MAX_BYTES)
			return error_new("its symbols' names take more than %u MiB",
					 NAMES_MAX_BYTES >> 20);
		if (!read_symbol(elf, from->symbols + i * size, &symbol)) {
			from->has_hole = true;
			continue;
		}
		if (GELF_ST_TYPE(symbol.st_info) == STT_FILE)
			was_global = !symbol.st_name;
		symbol.st_value &= ~(uint64_t)arch_by_elf_machine(elf->machine)->code.mode_bit;
		if (!is_sized_function(elf, &symbol))
			continue;

		const bool has_name = file_reader_string(
			&elf->reader, saturating_add(from->strings, symbol.st_name),
			saturating_add(from->strings, from->strings_size), &name);
		const char *text = buffer_string(&name);

		name_bytes += name.len;
		from->has_hole |= !has_name;
		if (!has_name || !*text)
			continue;
		if (!file_reader_read(&elf->reader,
				      saturating_add(from->versions, i * sizeof(version)), &version,
				      sizeof(version)))
			version = 0;

		struct symtab_entry entry = symbol_entry(&symbol, text, version, may_fold);

		entry.was_global = was_global;
		TRY(symtab_add(table, entry, text, symbol_name_length(text)));
	}
	return NULL;
}

struct error *sparse_elf_symbols(const struct sparse_elf *elf, struct symtab *table, bool *complete)
{
	struct sparse_table full = find_full_table(elf), dynamic = find_dynamic_table(elf);
	const size_t before = table->entries.len;

	*complete = false;
	TRY(add_functions(elf, &full, table));
	*complete = table->entries.len > before && !full.has_hole;
	return add_functions(elf, &dynamic, table);
}

struct error *sparse_symbols_read(struct file_reader reader, struct symtab *table, bool *complete)
{
	CLEANUP(sparse_elf_deinit) struct sparse_elf elf = { 0 };
	struct error *error =
		sparse_elf_init(&elf, reader) ?: sparse_elf_symbols(&elf, table, complete);

	*complete = !error && *complete;
	symtab_finish(table, false);
	return error;
}
