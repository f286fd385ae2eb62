/* OProfile's profile specifications, such as session:old or image:/bin/dd. */
#pragma once

#include <xprof/report/oprofile.h>

#define SPEC_HELP                                                                             \
	"  archive:DIR  session:LIST  session-exclude:LIST  image:LIST  image-exclude:LIST\n" \
	"  lib-image:LIST  lib-image-exclude:LIST  event:LIST  count:LIST  unit-mask:LIST\n"  \
	"  cpu:LIST  tgid:LIST  tid:LIST\n"

/* Which recordings a specification means. All zeroes is the current session. */
struct spec {
	const char *session_dir, *archive;
	string_vec sessions, excluded_sessions;
	string_vec names, paths; /* of the sessions that were found */
};

void spec_deinit(struct spec *spec);

bool spec_has_tag(const char *word);

/* A word without a tag is a list of images. The word must outlive the spec. */
MUST_CHECK struct error *spec_add(struct spec *spec, const char *word, struct filter *filter,
				  struct image_choice *choice);

/* Adds the recordings to the request, which the spec must outlive. */
MUST_CHECK struct error *spec_find_inputs(struct spec *spec, struct report_request *request);

/* Puts a choice in the terms of xprof report, where an application is a command name. */
MUST_CHECK struct error *choice_to_filter(const struct image_choice *choice, struct filter *filter);
