/* The layouts that xprof stat's counts are written in. */
#pragma once

#include <stdio.h>

#include <xprof/stream/counts.h>

typedef struct error *counts_writer(const struct counts *counts, FILE *to);

MUST_CHECK counts_writer counts_write_text, counts_write_json;
MUST_CHECK counts_writer counts_write_ocount, counts_write_ocount_brief;
