/* The table of formats. Each is a file that defines NAME_format, and has a line here. */
#pragma once

#include "profile.h"

/* clang-format off */

/* For xprof report --format, in the order in which they are listed. */
#define REPORT_FORMATS(X) \
	X(text)           \
	X(json)           \
	X(folded)         \
	X(html)           \
	X(flamegraph)     \
	X(pprof)          \
	X(speedscope)     \
	X(callgrind)      \
	X(perf_script)

/* For xprof info --format. */
#define INFO_FORMATS(X) \
	X(info_text)    \
	X(info_json)

/* For opreport and opannotate. */
#define OPROFILE_FORMATS(X)    \
	X(opreport_summary)    \
	X(opreport_symbols)    \
	X(opreport_xml)        \
	X(opannotate_source)   \
	X(opannotate_assembly)

/* clang-format on */

#define DECLARE_FORMAT(name) extern const struct report_format name##_format;
REPORT_FORMATS(DECLARE_FORMAT)
INFO_FORMATS(DECLARE_FORMAT)
OPROFILE_FORMATS(DECLARE_FORMAT)
