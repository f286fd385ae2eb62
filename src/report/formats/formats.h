/* One writer for each format. They leave write errors in the stream, for profile_write. */
#pragma once

#include "profile.h"

MUST_CHECK struct error *write_text(const struct profile *profile, FILE *to);
MUST_CHECK struct error *write_json(const struct profile *profile, FILE *to);
MUST_CHECK struct error *write_folded(const struct profile *profile, FILE *to);
MUST_CHECK struct error *write_flamegraph(const struct profile *profile, FILE *to);
MUST_CHECK struct error *write_html(const struct profile *profile, FILE *to);
MUST_CHECK struct error *write_pprof(const struct profile *profile, FILE *to);
MUST_CHECK struct error *write_speedscope(const struct profile *profile, FILE *to);
MUST_CHECK struct error *write_callgrind(const struct profile *profile, FILE *to);
MUST_CHECK struct error *write_perf_script(const struct profile *profile, FILE *to);
MUST_CHECK struct error *write_info_text(const struct profile *profile, FILE *to);
MUST_CHECK struct error *write_info_json(const struct profile *profile, FILE *to);
