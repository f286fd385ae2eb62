/* Lines by Go's table, and the units of a file that is its own package of split DWARF. */
#include "fuzzing.h"
#include "symbolize/go/lines.h"
#include "symbolize/offline/dwarf_package.h"

static void read_go_lines(const struct elf_file *file)
{
	CLEANUP(go_lines_destroyp) struct go_lines *lines = NULL;
	const struct segment code = file->segments.data[0];
	source_mark_vec marks = { 0 };
	struct source_chain chain;

	error_destroy(go_lines_create(file, &lines));
	for (uint64_t at = 0; lines && at < MIN(code.size, 4096); at += 5) {
		AUTO_ERROR struct error *error = go_lines_find(lines, code.address + at, &chain);

		if (!error && chain.places->file)
			error = go_lines_marks(lines, code.address + at, chain.places->file,
					       &marks);
	}
	vec_deinit(&marks);
}

static void open_first_unit(const struct elf_file *file)
{
	CLEANUP(packaged_unit_deinit) struct packaged_unit unit = { 0 };
	Dwarf *dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
	Dwarf_Die skeleton;
	Dwarf_CU *first;

	if (dwarf_get_units(dwarf, NULL, &first, NULL, NULL, &skeleton, NULL) == 0)
		packaged_unit_open(&unit, file, file, &skeleton);
	dwarf_end(dwarf);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	CLEANUP(elf_file_deinit) struct elf_file file = { 0 };
	AUTO_ERROR struct error *error = elf_file_init(&file, file_of(bytes, size));

	if (error || !file.segments.len)
		return 0;
	read_go_lines(&file);
	open_first_unit(&file);
	return 0;
}
