/* The pieces that JSON output is made of. */
#pragma once

#include <stdio.h>

#include <xprof/report/report.h>

/* NULL is null. Control characters are escaped even where JSON allows them, for terminals. */
void json_string(const char *text, FILE *to);

/* Followed by a comma, so not for an object's last field. */
void json_field(const char *name, const char *text, FILE *to);
void json_list_field(const char *name, const char *const *texts, size_t count, FILE *to);

/* Starts an array's item on a line of its own. */
void json_begin_item(size_t index, int indent, FILE *to);

/* The items of an array, without its brackets. */
void json_warnings(const warning_vec *warnings, FILE *to);
