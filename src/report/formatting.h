/* Numbers and untrusted names as text for people. */
#pragma once

#include <stdio.h>

#include <xprof/base/buffer.h>
#include <xprof/stream/records.h>

struct short_text {
	char text[48];
};

/* "1,234,567" */
struct short_text format_count(uint64_t count);

/* "1 sample", "1,200 samples". The noun is short and regular. */
struct short_text format_plural(uint64_t count, const char *noun);

/* "2.07 s", "15.3 ms", "3 h 05 min" */
struct short_text format_duration(uint64_t ns);

/* A duration if the unit is "ns", and otherwise a number without the unit: "412", "2.07 G". */
struct short_text format_weight(uint64_t weight, const char *unit);

/* "21.7%", and "<0.1%" rather than a false zero. */
struct short_text format_share(uint64_t part, uint64_t whole);

/* "2026-01-05 03:10:00 CET" */
struct short_text format_time(uint64_t ns);

/* "2026-01-05 03:10:00.250 CET" */
struct short_text format_time_in_ms(uint64_t ns);

/* "03:10:00.125" */
struct short_text format_instant(uint64_t ns);

/* With "about" if the time is an estimate. */
struct short_text format_start(const struct machine_def *machine);

/* "4 CPUs", or on Xen "4 CPUs, dom0 has 1 vCPU"; "" if nothing is known. */
struct short_text format_cpus(const struct machine_def *machine);

#define INVALID_UTF8 UINT32_MAX

/* Steps over one character, or over one byte if it gives INVALID_UTF8. */
uint32_t utf8_next(const char **at);

/* Steps over printable ASCII, which is all that most names have. */
static inline const char *skip_plain(const char *text)
{
	while (*text >= ' ' && *text <= '~')
		text++;
	return text;
}

/* Whether a character could move the cursor, end a line or reorder the text around it. */
bool is_control(uint32_t code_point);

/* Appends a name, with \xNN for each byte of a control character or of invalid UTF-8. */
void append_printable(struct buffer *out, const char *name);

/* Writes it so, and returns how many bytes that made. */
size_t put_printable(const char *name, FILE *to);
