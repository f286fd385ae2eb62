/* Gives codes to those sentences of xprof 0.1.0 whose remedy depends on what a report is given. */
#include "old_reasons.h"

#include <string.h>

#define ROOT_REMEDY "; give --guest-root a copy of the guest's files"

static const struct {
	const char *start;
	enum reason_code code;
} known[] = {
	{ "it is a guest's file; ", UNNAMED_GUEST_NO_ROOT },
	{ "it is stripped", UNNAMED_STRIPPED },
	{ "no function of its symbol table covers their addresses", UNNAMED_BETWEEN_SYMBOLS },
};

struct reason reason_from_sentence(const char *sentence, struct arena *strings)
{
	struct reason reason = { .path = "", .detail = "" };

	for (size_t i = 0; i < ARRAY_LEN(known); i++)
		if (strncmp(sentence, known[i].start, strlen(known[i].start)) == 0)
			reason.code = known[i].code;
	if (*sentence && !reason.code) {
		reason.code = strstr(sentence, "; ") ? REASON_SENTENCE : REASON_CAUSE;
		reason.detail = sentence;
	}

	/* This was said where a root had been given. */
	const char *remedy = strstr(sentence, ROOT_REMEDY);

	if (remedy)
		reason.detail =
			arena_copy(strings, sentence, (size_t)(remedy - sentence)) ?: sentence;
	return reason;
}
