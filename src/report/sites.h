/* Where the entries' functions lie, in their files and their source, for a format that shows it. */
#pragma once

#include "translate.h"

/* Call after the sample has been added to that entry. Also keeps the entry's period. */
MUST_CHECK struct error *sites_add_sample(const struct translator *translator,
					  const struct sample *sample, uint32_t entry);
