/* Reads the start of a program's function when a walk finds no unwind table for it. */
#pragma once

#include "tasks.h"

/* True if the image has only now learnt that the function keeps no frame pointer. */
bool prologue_study(const struct tasks *tasks, const struct mapping *mapping,
		    struct location location);
