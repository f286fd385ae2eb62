/* Lists of guests as people type them. A doubtful name is refused: it would leave no guest out. */
#pragma once

#include <xprof/base/buffer.h>
#include <xprof/base/error.h>

enum guest_list_place {
	GUESTS_IN_OPTION,    /* the shell has taken the quotes, so any name counts as quoted */
	GUESTS_TO_TAKE,	     /* in a file of settings, as is the next */
	GUESTS_TO_LEAVE_OUT, /* each gets a minus */
};

/* Appends each item, bare and with a comma after it. */
MUST_CHECK struct error *guest_list_add(const char *text, enum guest_list_place place,
					struct buffer *joined);
