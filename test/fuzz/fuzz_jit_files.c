/* The same bytes as a perf map and as a jitdump, with the rules of the functions that they list. */
#include "fuzzing.h"
#include "symbolize/user/jit_file.h"
#include "symbolize/user/jit_rules.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	for (int is_map = 0; is_map <= 1; is_map++) {
		struct jit_room room = { .most = 1U << 20 };
		CLEANUP(jit_file_deinit)
		struct jit_file file = { .fd = file_of(bytes, size), .table.room = &room };
		CLEANUP(jit_rules_deinit) struct jit_rules rules = { .arch = host_arch };

		error_destroy(is_map ? perf_map_read(&file, true) : jitdump_read(&file));
		vec_each(function, &file.table.functions)
			for (uint64_t at = 0; at < MIN(function->size, 16); at++)
				jit_rules_find(&rules, function, function->start + at);
	}
	return 0;
}
