/* One function's samples, by source line and by instruction. */
#pragma once

#include <xprof/report/report.h>

struct annotation;

/*
 * Completes the request, which needs a symbolizer and must outlive the annotation. The symbol is a
 * whole name, mangled or not. If several functions have it, pick chooses one, counting from 1; with
 * a pick of 0 that is an error, which lists them.
 */
MUST_CHECK struct error *annotation_load(struct report_request *request, const char *symbol,
					 uint64_t pick, struct annotation **out);
void annotation_destroy(struct annotation *annotation);
DEFINE_CLEANUP(annotation)

MUST_CHECK struct error *annotation_write_text(const struct annotation *annotation, FILE *to);
MUST_CHECK struct error *annotation_write_json(const struct annotation *annotation, FILE *to);

const warning_vec *annotation_warnings(const struct annotation *annotation);

/* Appends the path of each source file of the function. */
MUST_CHECK struct error *annotation_list_sources(const struct annotation *annotation,
						 string_vec *paths);
