/* Finds the known word that a mistyped one was most likely meant to be. */
#pragma once

#include <xprof/base/base.h>

/* Set typed, and zero the rest. */
struct suggestion {
	const char *typed;
	size_t distance;
	char advice[160]; /* "did you mean WORD? ", or "" if none is close */
};

void suggestion_consider(struct suggestion *suggestion, const char *known);
