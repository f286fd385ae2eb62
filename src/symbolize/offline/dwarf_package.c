/* Finds a unit's parts by a package's index, and gives them to libdw as an ordinary file. */
#include "dwarf_package.h"

#include <dwarf.h>

#define MAX_COLUMNS 16
#define ROOT_CODE "\xff\xff\x7f" /* an abbreviation's number that no compiler reaches */
#define ROOT_CODE_BYTES 3

enum unit_part {
	PART_INFO,
	PART_ABBREVIATIONS,
	PART_STRING_OFFSETS,
	PART_RANGE_LISTS,
	PART_STRINGS,
	PART_ADDRESSES,
	PART_RANGES,
	PART_COUNT,
};

/* The first four have a column in the index. The last two stay in the program. */
static const struct {
	const char *name, *in_package;
	uint32_t column;
} part_names[PART_COUNT] = {
	{ ".debug_info", ".debug_info.dwo", 1 },
	{ ".debug_abbrev", ".debug_abbrev.dwo", 3 },
	{ ".debug_str_offsets", ".debug_str_offsets.dwo", 6 },
	{ ".debug_rnglists", ".debug_rnglists.dwo", 8 },
	{ ".debug_str", ".debug_str.dwo", 0 },
	{ ".debug_addr", NULL, 0 },
	{ ".debug_ranges", NULL, 0 },
};

static uint32_t u32_at(struct cursor table, uint64_t index)
{
	cursor_take(&table, index * sizeof(uint32_t));
	return cursor_u32(&table);
}

/* In a hash table of ids, which is followed by their rows. Rows count from 1. */
static uint32_t find_row(struct cursor *index, uint64_t slots, uint64_t id)
{
	const struct cursor ids = cursor_slice(index, slots * sizeof(id));
	const struct cursor rows = cursor_slice(index, slots * sizeof(uint32_t));
	uint64_t slot = id;

	for (uint64_t tries = 0; tries < slots && !index->failed; tries++, slot += id >> 32 | 1) {
		const uint32_t row = u32_at(rows, slot & (slots - 1));
		struct cursor at = ids;

		cursor_take(&at, (slot & (slots - 1)) * sizeof(id));
		if (!row || cursor_u64(&at) == id)
			return row;
	}
	return 0;
}

static bool find_parts(const struct elf_file *package, uint64_t id, struct cursor *parts)
{
	struct cursor index = elf_file_contents(package, ".debug_cu_index");

	cursor_u32(&index); /* the version */

	const uint64_t columns = cursor_u32(&index), units = cursor_u32(&index);
	const uint64_t slots = cursor_u32(&index), row = find_row(&index, slots, id);

	if (!row || row > units || columns > MAX_COLUMNS)
		return false;

	/* A row of the columns' kinds, the units' offsets, and then their sizes. */
	for (uint64_t column = 0; column < columns; column++) {
		for (enum unit_part part = 0; part < PART_STRINGS; part++) {
			if (u32_at(index, column) != part_names[part].column)
				continue;

			struct cursor all = elf_file_contents(package, part_names[part].in_package);

			cursor_take(&all, u32_at(index, row * columns + column));
			parts[part] =
				cursor_slice(&all, u32_at(index, (units + row) * columns + column));
		}
	}
	parts[PART_STRINGS] = elf_file_contents(package, part_names[PART_STRINGS].in_package);
	return parts[PART_INFO].left && parts[PART_ABBREVIATIONS].left;
}

/* From where the skeleton says that the unit's share begins. */
static struct cursor share_of(const struct elf_file *debug, enum unit_part part,
			      Dwarf_Die *skeleton, unsigned int base, unsigned int other_base)
{
	struct cursor all = elf_file_contents(debug, part_names[part].name);
	Dwarf_Attribute attribute;
	Dwarf_Word offset;

	if (dwarf_formudata(dwarf_attr(skeleton, base, &attribute)
				    ?: dwarf_attr(skeleton, other_base, &attribute),
			    &offset) == 0)
		cursor_take(&all, offset);
	return all;
}

struct unit_headers {
	Elf64_Ehdr file;
	Elf64_Shdr sections[2 + PART_COUNT];
	char names[128];
};

static struct unit_headers *make_headers(uint32_t machine)
{
	struct unit_headers *headers = calloc(1, sizeof(*headers));

	if (!headers)
		return NULL;
	headers->file = (Elf64_Ehdr){ .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
						   ELFDATA2LSB, EV_CURRENT },
				      .e_type = ET_EXEC,
				      .e_machine = (uint16_t)machine,
				      .e_version = EV_CURRENT,
				      .e_shoff = offsetof(struct unit_headers, sections),
				      .e_shentsize = sizeof(Elf64_Shdr),
				      .e_shnum = ARRAY_LEN(headers->sections),
				      .e_shstrndx = 1 };
	headers->sections[1] = (Elf64_Shdr){ .sh_type = SHT_STRTAB,
					     .sh_offset = offsetof(struct unit_headers, names),
					     .sh_size = sizeof(headers->names) };

	char *end = headers->names;

	for (enum unit_part part = 0; part < PART_COUNT; part++) {
		headers->sections[2 + part] =
			(Elf64_Shdr){ .sh_name = (uint32_t)(++end - headers->names),
				      .sh_type = SHT_PROGBITS,
				      .sh_size = 1 };
		end = stpcpy(end, part_names[part].name);
	}
	return headers;
}

static void close_dwarf(struct packaged_unit *unit)
{
	dwarf_end(TAKE(unit->dwarf));
	elf_end(TAKE(unit->elf));
}

/* The sections are pointed at their bytes: the strings of all units are too many to copy. */
static bool open_dwarf(struct packaged_unit *unit, const struct cursor *parts)
{
	Dwarf_CU *first;

	close_dwarf(unit);
	unit->elf = elf_memory(unit->headers, sizeof(struct unit_headers));
	for (enum unit_part part = 0; unit->elf && part < PART_COUNT; part++) {
		Elf_Scn *section = elf_getscn(unit->elf, 2 + part);
		Elf_Data *const views[] = { elf_getdata(section, NULL),
					    elf_rawdata(section, NULL) };

		for (size_t i = 0; i < ARRAY_LEN(views) && views[i]; i++) {
			views[i]->d_buf = (void *)(uintptr_t)parts[part].at;
			views[i]->d_size = parts[part].left;
		}
	}
	unit->dwarf = unit->elf ? dwarf_begin_elf(unit->elf, DWARF_C_READ, NULL) : NULL;
	return dwarf_get_units(unit->dwarf, NULL, &first, NULL, NULL, &unit->die, NULL) == 0;
}

/*
 * Ranges count from the unit's low address, which only the skeleton has. So the unit's first entry
 * is overwritten by one with that address, and padding up to its first child.
 */
static bool replace_root(struct packaged_unit *unit, Dwarf_Die *skeleton, struct cursor *parts)
{
	static const uint8_t form[] = { DW_TAG_compile_unit,
					DW_CHILDREN_yes,
					DW_AT_low_pc,
					DW_FORM_addr,
					DW_AT_producer,
					DW_FORM_string,
					0,
					0 };
	Dwarf_Addr low = 0;
	Dwarf_Half version;
	Dwarf_Die child;
	uint8_t address_size, offset_size;

	if (dwarf_cu_info(unit->die.cu, &version, NULL, NULL, NULL, NULL, &address_size,
			  &offset_size) != 0 ||
	    dwarf_child(&unit->die, &child) != 0)
		return false;

	/* From version 5 on, a header has a type, and that of a split unit ends with an id. */
	const size_t type = 6, root = version >= 5 ? 12 : 11, end = dwarf_dieoffset(&child);
	const size_t padding = root + ROOT_CODE_BYTES + address_size;

	buffer_append(&unit->info, parts[PART_INFO].at, parts[PART_INFO].left);
	buffer_append(&unit->abbreviations, ROOT_CODE, ROOT_CODE_BYTES);
	buffer_append(&unit->abbreviations, form, sizeof(form));
	buffer_append(&unit->abbreviations, parts[PART_ABBREVIATIONS].at,
		      parts[PART_ABBREVIATIONS].left);
	if (unit->info.failed || unit->abbreviations.failed || offset_size != sizeof(uint32_t) ||
	    address_size > sizeof(low) || end <= padding || end > unit->info.len)
		return false;
	if (dwarf_lowpc(skeleton, &low) != 0)
		low = 0;
	if (version >= 5)
		unit->info.data[type] = DW_UT_compile;
	memcpy(unit->info.data + root, ROOT_CODE, ROOT_CODE_BYTES);
	memcpy(unit->info.data + root + ROOT_CODE_BYTES, &low, address_size);
	memset(unit->info.data + padding, ' ', end - padding - 1);
	unit->info.data[end - 1] = '\0';
	parts[PART_INFO] = cursor_over(unit->info.data, unit->info.len);
	parts[PART_ABBREVIATIONS] = cursor_over(unit->abbreviations.data, unit->abbreviations.len);
	return true;
}

bool packaged_unit_open(struct packaged_unit *unit, const struct elf_file *package,
			const struct elf_file *debug, Dwarf_Die *skeleton)
{
	struct cursor parts[PART_COUNT] = { 0 };
	uint64_t id;

	if (dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, NULL, &id, NULL, NULL) != 0 ||
	    !find_parts(package, id, parts))
		return false;
	parts[PART_ADDRESSES] =
		share_of(debug, PART_ADDRESSES, skeleton, DW_AT_addr_base, DW_AT_GNU_addr_base);
	parts[PART_RANGES] = share_of(debug, PART_RANGES, skeleton, DW_AT_GNU_ranges_base,
				      DW_AT_GNU_ranges_base);
	unit->headers = make_headers(debug->machine);
	return unit->headers && open_dwarf(unit, parts) && replace_root(unit, skeleton, parts) &&
	       open_dwarf(unit, parts);
}

void packaged_unit_deinit(struct packaged_unit *unit)
{
	close_dwarf(unit);
	free(TAKE(unit->headers));
	buffer_deinit(&unit->info);
	buffer_deinit(&unit->abbreviations);
}
