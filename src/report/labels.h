/* Names for domains and images that tell apart the ones that would look the same. */
#pragma once

#include "profile.h"

/* "1 (web)", with the UUID too where an id and a name were both used again. */
MUST_CHECK struct error *label_domains(struct profile *profile);

/*
 * An image's name. Where one recording has two programs of that name, it is the path; where it has
 * two builds at that path, or of a module, the build id follows. Rows with the same label merge.
 */
MUST_CHECK struct error *label_images(struct profile *profile);

/*
 * Labels the functions of several profiles alike, by the labels of their images. The first profile
 * keeps the strings.
 */
MUST_CHECK struct error *label_functions(struct profile *const *profiles, size_t count);

/* "file.c:12", with the file's whole path where two files have one name. */
MUST_CHECK struct error *label_lines(struct profile *profile);

/* Printable: its symbol, or else its image in brackets. */
void append_function_name(struct buffer *out, const struct profile *profile,
			  const struct function *function);

/* By id, then name, then UUID. */
int compare_domains(const struct profile *profile, uint32_t a, uint32_t b);
