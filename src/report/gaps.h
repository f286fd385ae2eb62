/* Warnings of the samples that lack a name, a line or their callers, by image. */
#pragma once

#include "profile.h"

/* The image follows these, and layouts that show few images pick their warnings by them. */
#define UNNAMED_WORDS " unnamed in "
#define CUT_WORDS " cut short in "

MUST_CHECK struct error *warn_of_gaps(struct profile *profile, uint32_t table);
