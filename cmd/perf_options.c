/* Takes from perf's lists of words what xprof has, and refuses what it lacks. */
#include "perf_options.h"

#include <ctype.h>
#include <fnmatch.h>

#include <xprof/base/parse.h>

#define DEFAULT_PERCENT 0.5 /* as perf's */

static bool is_among(const char *word, const char *pattern)
{
	return fnmatch(pattern, word, FNM_EXTMATCH) == 0;
}

bool is_call_graph_value(const char *word)
{
	return word && *word != '-' && !is_among(word, "*:*");
}

struct error *parse_call_graph_value(const char *text, struct report_request *request)
{
	CLEANUP(string_vec_deinit) string_vec words = { 0 };
	bool has_threshold = false;

	request->has_call_graph = true;
	request->call_graph_percent = DEFAULT_PERCENT;
	if (text)
		TRY(parse_list(text, &words));
	vec_each(word, &words) {
		if (is_among(*word, "@(none|folded)"))
			request->has_call_graph = false;
		else if (isdigit((unsigned char)**word) && !has_threshold)
			request->call_graph_percent = strtod(*word, NULL);
		else if (!is_among(*word, "@(graph|flat|caller|function|percent|count|period)"))
			return error_new(
				"xprof's call graph has no '%s'; it starts from the callers, "
				"and --callers SYMBOL goes the other way",
				*word);
		has_threshold |= isdigit((unsigned char)**word) != 0;
		if (is_among(*word, "folded"))
			TRY(report_format_find("folded", &request->format));
	}
	return NULL;
}

struct error *check_script_fields(const char *text)
{
	CLEANUP(string_vec_deinit) string_vec fields = { 0 };

	TRY(parse_list(text, &fields));
	vec_each(field, &fields)
		if (!is_among(*field, "?(+)@(comm|pid|tid|cpu|time|period|event|ip|sym|dso|trace)"))
			return error_new(
				"'%s' cannot be had; the fields are always comm, pid, tid, "
				"cpu, time, period, event, ip, sym and dso",
				*field);
	return NULL;
}
