/* Inputs that are not recordings as they stand: a perf.data, a compressed file, standard input. */
#pragma once

#include <xprof/base/image_options.h>
#include <xprof/report/report.h>

/* Gives each such input a stand-in. If images is NULL, a perf.data is left as it is. */
MUST_CHECK struct error *convert_inputs(struct report_request *request,
					const struct image_options *images);
void stand_in_vec_deinit(stand_in_vec *stand_ins);

/* Refuses a report's output that is a compressed recording or binary. */
MUST_CHECK struct error *check_packed_output(const char *path);

/* An import maps its input, so a failure to read that comes as a signal. This tells of it. */
void handle_unreadable_input(void);
