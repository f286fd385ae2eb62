/* The only code that reads meaning from English text: that in recordings of xprof 0.1.0. */
#include "released_text.h"

#include <string.h>

#define ROOT_REMEDY "; give --guest-root a copy of the guest's files"
#define OPROFILE_MARK " # oprofile: separate="

/* The sentences whose remedy depends on what a report is given. */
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

static const char *value_of(const char *comment, const char *name)
{
	const char *found = strstr(comment, name);

	return found ? found + strlen(name) : "";
}

struct oprofile_def oprofile_from_command(const char *command)
{
	const char *comment = NULL;

	/* The profiled command's own words come first, and may be anything. */
	for (const char *at = command; (at = strstr(at, OPROFILE_MARK)); at++)
		comment = at;
	if (!comment)
		return (struct oprofile_def){ .images = "" };

	const double khz = strtod(value_of(comment, " mhz="), NULL) * 1000 + 0.5;

	return (struct oprofile_def){
		.is_set = true,
		.separate = (uint32_t)strtoul(value_of(comment, " separate="), NULL, 16),
		.depth = (uint32_t)strtoul(value_of(comment, " depth="), NULL, 10),
		.cpu_khz = khz > 0 && khz < UINT32_MAX ? (uint32_t)khz : 0,
		.images = value_of(comment, " image="),
	};
}
