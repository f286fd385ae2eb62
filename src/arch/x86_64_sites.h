/* The x86-64 table's find_site. */
#pragma once

#include <xprof/arch/code_site.h>

void x86_64_find_site(struct cursor function, size_t offset, bool is_return,
		      struct code_site *site);
