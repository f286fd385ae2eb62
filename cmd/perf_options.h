/* The values of perf report's -g and of perf script's -F. */
#pragma once

#include <xprof/report/report.h>

/* Whether a word that follows -g is its value. */
bool is_call_graph_value(const char *word);

/* text is NULL if there is none. It may choose another format. */
MUST_CHECK struct error *parse_call_graph_value(const char *text, struct report_request *request);

/* Refuses fields that the format script lacks. It has the others anyway. */
MUST_CHECK struct error *check_script_fields(const char *text);
