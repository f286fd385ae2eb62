/* Sums over whole stacks: a row with all that it calls, and a function's callers and callees. */
#pragma once

#include "rows.h"

/*
 * Adds what the request asks for to the tables. A sample counts once for a row, however often the
 * row recurs in its stack. The time is linear in the distinct stacks.
 */
MUST_CHECK struct error *sum_calls(struct row_maker *maker);
