/* A guest's kallsyms and BTF. No fuzzer would find a sound kallsyms, so the input edits one. */
#include "../unit/fake_kallsyms.h"
#include "fuzzing.h"
#include "guest/linux/layout.h"

static void edit_kallsyms(struct cursor edits)
{
	CLEANUP(kallsyms_deinit) struct kallsyms table = { 0 };
	CLEANUP(symtab_deinit) struct symtab functions = { 0 };
	AUTO_BUFFER struct buffer bytes = { 0 };

	build_table(&bytes, cursor_u8(&edits) % (LINUX_7_0 + 1));
	while (edits.left) {
		size_t place = cursor_u16(&edits) % bytes.len;

		bytes.data[place] = cursor_u8(&edits);
	}
	if (kallsyms_decode(&table, cursor_over(bytes.data, bytes.len), TABLE_AT))
		error_destroy(kallsyms_functions(&table, &functions));
}

static void read_btf(struct cursor types)
{
	static const char strings[] =
		"\0task_struct\0pid\0module\0mem\0MOD_TEXT\0fixed_percpu_data";
	const uint32_t size = (uint32_t)types.left;
	const uint32_t header[] = { 0x0001eb9f, 24, 0, size, size, sizeof(strings) };
	CLEANUP(btf_deinit) struct btf btf = { 0 };
	AUTO_BUFFER struct buffer bytes = { 0 };
	struct linux_layout layout;
	uint32_t value;

	buffer_append(&bytes, header, sizeof(header));
	buffer_append(&bytes, types.at, size);
	buffer_append(&bytes, strings, sizeof(strings));
	if (!btf_init(&btf, cursor_over(bytes.data, bytes.len)))
		return;
	linux_layout_init(&layout, &(struct kallsyms){ 0 }, &btf);
	btf_offset(&btf, "task_struct.mem.pid", &value);
	btf_constant(&btf, "MOD_TEXT", &value);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct cursor input = cursor_over(bytes, size);

	if (cursor_u8(&input) % 2)
		edit_kallsyms(input);
	else
		read_btf(input);
	return 0;
}
