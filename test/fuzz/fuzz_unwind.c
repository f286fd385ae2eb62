/* An ELF file's call frame information, applied to a stack made of the same bytes. */
#include <string.h>

#include "fuzzing.h"
#include "symbolize/unwind/unwinder.h"

#define STACK_BYTES 512

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	CLEANUP(elf_file_deinit) struct elf_file file = { 0 };
	CLEANUP(cfi_deinit) struct cfi cfi = { 0 };
	AUTO_ERROR struct error *error = elf_file_init(&file, file_of(bytes, size));
	AUTO_FREE struct stack_copy *copy = calloc(1, sizeof(*copy) + STACK_BYTES);

	if (error || !file.segments.len || !copy)
		return 0;
	cfi_load(&cfi, &file, NULL);
	copy->word_size = file.word_size;
	copy->size = (uint32_t)MIN(size, STACK_BYTES);
	memcpy(copy->bytes, bytes + size - copy->size, copy->size);
	for (uint64_t at = 0; at < MIN(file.segments.data[0].size, 2048); at += 3) {
		const struct unwind_rule *rule = cfi_find(&cfi, file.segments.data[0].address + at);
		struct unwinder unwinder;

		unwinder_init(&unwinder, copy);
		for (int depth = 0; depth < 4 && unwinder_step(&unwinder, rule) == UNWIND_CALLER;)
			depth++;
	}
	return 0;
}
