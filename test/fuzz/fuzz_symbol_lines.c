/* The text of kallsyms. */
#include "fuzzing.h"
#include "symbolize/kernel/symbol_lines.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	AUTO_CLOSE int fd = file_of(bytes, size);
	struct core_symbols core = { 0 };
	struct symbol_def symbol;

	error_destroy(symbol_lines_read(fd, core_symbols_add, &core));
	symtab_finish(&core.table, size & 1);
	if (symtab_find(&core.table, core.start + size, &symbol) &&
	    core.start + size - symbol.start >= symbol.size)
		abort();
	symtab_deinit(&core.table);
	return 0;
}
