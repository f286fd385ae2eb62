/* Weight that no sample stands for. It stays in the totals, as entries without samples. */
#pragma once

#include "samples.h"

/* For a loss of the kind LOSS_UNSAMPLED, in the translator's part. */
MUST_CHECK struct error *unsampled_add(struct sample_adder *adder, const struct loss *loss);

MUST_CHECK struct error *warn_of_unsampled(struct profile *profile);
