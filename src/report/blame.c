/* Puts the causes of waiting into words and into JSON. */
#include "blame.h"

#include <inttypes.h>

#include "formats/json_text.h"

#define BLAMES_LISTED 3

const struct ending_words ending_words[LIFECYCLE_COUNT] = {
	[LIFECYCLE_ENDED] = { "unknown", "ended" },
	[LIFECYCLE_POWERED_OFF] = { "powered_off", "powered off" },
	[LIFECYCLE_REBOOTED] = { "rebooted", "rebooted" },
	[LIFECYCLE_SUSPENDED] = { "suspended", "was saved or migrated" },
	[LIFECYCLE_CRASHED] = { "crashed", "crashed" },
	[LIFECYCLE_WATCHDOG] = { "watchdog", "was stopped by its watchdog" },
	[LIFECYCLE_SOFT_RESET] = { "soft_reset", "was soft-reset" },
	[LIFECYCLE_DESTROYED] = { "destroyed", "was destroyed" },
};

void append_blame(struct buffer *out, const struct blame *blame, uint32_t waiter)
{
	if (blame->cause != WAIT_DOMAIN)
		buffer_printf(out, blame->cause == WAIT_CAP ? "its cap" : "unknown");
	else if (blame->domid == NO_NUMBER)
		buffer_printf(out, "other guests");
	else if (blame->domid == waiter)
		buffer_printf(out, "its own vCPUs");
	else if (blame->name)
		buffer_printf(out, "%s", blame->name);
	else
		buffer_printf(out, "domain %u", blame->domid);
}

void append_blames(struct buffer *out, const blame_vec *blames, uint32_t waiter)
{
	double total = 0;

	vec_each(blame, blames)
		total += (double)blame->ns;
	for (size_t i = 0; i < MIN(blames->len, BLAMES_LISTED); i++) {
		const double percent = 100 * (double)blames->data[i].ns / total;

		if (i && percent < 1)
			return;
		buffer_printf(out, "%s", i ? ", " : "");
		append_blame(out, &blames->data[i], waiter);
		buffer_printf(out, " %.0f%%", percent);
	}
}

void json_blames(const blame_vec *blames, FILE *to)
{
	static const char *const causes[] = {
		[WAIT_UNKNOWN] = "unknown", [WAIT_DOMAIN] = "domain", [WAIT_CAP] = "cap"
	};

	fputs("\"waited_for\": [", to);
	vec_each(blame, blames) {
		fputs(blame == blames->data ? "{" : ", {", to);
		json_field("cause", causes[blame->cause], to);
		if (blame->cause == WAIT_DOMAIN) {
			if (blame->domid == NO_NUMBER)
				json_field("domain", NULL, to);
			else
				fprintf(to, "\"domain\": %u, ", blame->domid);
			json_field("domain_name", blame->name, to);
		}
		fprintf(to, "\"ns\": %" PRIu64 "}", blame->ns);
	}
	fputc(']', to);
}
