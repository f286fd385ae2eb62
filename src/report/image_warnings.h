/* Warnings of the samples that lack a name, a line or their callers, by image. */
#pragma once

#include "profile.h"

MUST_CHECK struct error *warn_of_images(struct profile *profile, uint32_t table);
