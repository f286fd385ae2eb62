/* Values as people type them. Errors quote the value; the caller adds the option's name. */
#pragma once

#include <xprof/base/error.h>
#include <xprof/base/vec.h>

typedef VEC(char *) string_vec;
void string_vec_deinit(string_vec *strings);

/* Appends a copy. */
MUST_CHECK struct error *string_vec_add(string_vec *strings, const char *string);

/* Appends the items of a list, trimmed. "\," is a comma in one. A trailing comma is allowed. */
MUST_CHECK struct error *parse_list(const char *text, string_vec *items);

/* The same for items that may hold commas: item_length finds the one that ends an item. */
MUST_CHECK struct error *parse_list_by(const char *text, size_t (*item_length)(const char *),
				       string_vec *items);

bool is_decimal(const char *text);

/* By its id, its name or its UUID. No word is the id UINT32_MAX. */
bool word_names_domain(const char *word, uint32_t domid, const char *name, const char *uuid);

/* A whole decimal number from min to max. */
MUST_CHECK struct error *parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *out);

/* Appends "0,2-5 7" as numbers up to max, then sorts and drops repeats. */
MUST_CHECK struct error *parse_number_list(const char *text, uint32_t max, u32_vec *numbers);

/* "10" (seconds), "250ms", "1.5h", "2 days", "1h30m". */
MUST_CHECK struct error *parse_duration(const char *text, uint64_t *ns);

/* "4096", "32K", "500M", "1.5 GiB". K, M, G and T are powers of 1024, however they are spelt. */
MUST_CHECK struct error *parse_size(const char *text, uint64_t *bytes);
