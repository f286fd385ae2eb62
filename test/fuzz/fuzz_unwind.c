/* An ELF file's call frame information, applied to a stack made of the same bytes. */
#include <string.h>

#include "fuzzing.h"
#include "symbolize/unwind/walker.h"

#define STACK_BYTES 512

static struct frame_rule visit(void *rule, const struct unwinder *unwinder, size_t depth)
{
	(void)unwinder, (void)depth;
	return (struct frame_rule){ .method = rule ? METHOD_CFI : METHOD_FRAME_POINTER,
				    .cfi = rule };
}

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
	copy->machine = EM_X86_64;

	const uint32_t copied = copy->ranges[STACK_OF_PROGRAM].size =
		(uint32_t)MIN(size, STACK_BYTES);

	memcpy(copy->bytes, bytes + size - copied, copied);
	for (uint64_t at = 0; at < MIN(file.segments.data[0].size, 2048); at += 3) {
		const struct cfi_rule *rule = cfi_find(&cfi, file.segments.data[0].address + at);
		struct unwinder unwinder;

		unwinder_init(&unwinder, copy, false);
		walk_stack(&unwinder, visit, (void *)(uintptr_t)rule, 4);
	}
	return 0;
}
