/* A program with a hole: its symbols, Go's table and .eh_frame, by its program headers. */
#include "fuzzing.h"
#include "symbolize/program_file.h"

struct holed_file {
	const uint8_t *bytes;
	uint64_t hole; /* the number of the page that is missing */
};

static bool read_around_hole(void *context, uint64_t offset, void *to, size_t size)
{
	const struct holed_file *file = context;

	memcpy(to, file->bytes + offset, size);
	return offset / FILE_PAGE_BYTES > file->hole ||
	       (offset + size - 1) / FILE_PAGE_BYTES < file->hole;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct holed_file holed = { bytes, size ? bytes[size - 1] - UINT64_C(1) : 0 };
	const struct file_reader reader = { read_around_hole, &holed, size };
	CLEANUP(program_file_deinit) struct program_file file = { 0 };
	AUTO_ERROR struct error *error = program_file_open_sparse(&file, reader);
	bool complete;

	if (error || !file.elf.segments.len)
		return 0;
	error_destroy(sparse_symbols_read(reader, &file.symbols, &complete));
	error_destroy(go_table_symbols(&file.cfi.go, &file.symbols));
	symtab_finish(&file.symbols, false);
	program_file_use_tables(&file);
	for (uint64_t at = 0; at < MIN(file.elf.segments.data[0].size, 4096); at += 13) {
		struct location location = { &file.image, file.elf.segments.data[0].offset + at };
		struct symbol_def symbol;
		bool is_return = true;

		image_find_symbol(location, &symbol);
		image_frame_rule(&location, &is_return);
	}
	return 0;
}
