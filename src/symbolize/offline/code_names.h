/* What the operands of a function's instructions refer to. */
#pragma once

#include <xprof/base/map.h>

#include "symtab.h"

struct code_names {
	struct symtab functions;
	struct map relocations; /* a module's: names, by offset in the function */
};
