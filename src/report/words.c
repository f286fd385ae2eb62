#include "words.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <xprof/stream/records.h>

PRINTF(1) static struct words words_of(const char *format, ...)
{
	struct words words;
	va_list args;

	va_start(args, format);
	vsnprintf(words.text, sizeof(words.text), format, args);
	va_end(args);
	return words;
}

struct words count_words(uint64_t count)
{
	struct words digits = words_of("%" PRIu64, count);
	struct words words = { "" };
	size_t left = strlen(digits.text);
	char *to = words.text;

	for (const char *digit = digits.text; *digit; digit++) {
		*to++ = *digit;
		if (--left && left % 3 == 0)
			*to++ = ',';
	}
	return words;
}

struct words plural_words(uint64_t count, const char *noun)
{
	return words_of("%s %s%s", count_words(count).text, noun, count == 1 ? "" : "s");
}

/* Three significant digits, in the first unit that leaves less than a thousand. */
static struct words scaled_words(uint64_t amount, const char *const *units, size_t count)
{
	double value = (double)amount;
	size_t unit = 0;

	for (; value >= 999.5 && unit + 1 < count; unit++)
		value /= 1000;

	int decimals = !unit || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;

	return words_of("%.*f%s", decimals, value, units[unit]);
}

struct words duration_words(uint64_t ns)
{
	static const char *const units[] = { " ns", " us", " ms", " s" };
	uint64_t seconds = ns / NS_PER_S;

	if (seconds >= 3600)
		return words_of("%" PRIu64 " h %02" PRIu64 " min", seconds / 3600,
				seconds / 60 % 60);
	if (seconds >= 600)
		return words_of("%" PRIu64 " min %02" PRIu64 " s", seconds / 60, seconds % 60);
	return scaled_words(ns, units, ARRAY_LEN(units));
}

struct words weight_words(uint64_t weight, const char *unit)
{
	static const char *const units[] = { "", " k", " M", " G", " T", " P", " E" };

	if (unit_is_time(unit))
		return duration_words(weight);
	return scaled_words(weight, units, ARRAY_LEN(units));
}

struct words share_words(uint64_t part, uint64_t whole)
{
	double percent = whole ? 100.0 * (double)part / (double)whole : 0;

	return part && percent < 0.05 ? words_of("<0.1%%") : words_of("%.1f%%", percent);
}

struct words start_words(const struct machine_def *machine)
{
	struct words words;

	snprintf(words.text, sizeof(words.text), "%s%.40s",
		 machine->flags & MACHINE_START_ESTIMATED ? "about " : "",
		 time_words(machine->start_time).text);
	return words;
}

struct words cpu_words(const struct machine_def *machine)
{
	struct words words = { "" };
	int used = 0;

	if (!machine->cpus)
		return words;
	if (!*machine->xen_version)
		return plural_words(machine->cpus, "CPU");
	if (machine->physical_cpus)
		used = snprintf(words.text, sizeof(words.text), "%u CPU%s, ",
				machine->physical_cpus, machine->physical_cpus == 1 ? "" : "s");
	snprintf(words.text + used, sizeof(words.text) - (size_t)used, "dom0 has %u vCPU%s",
		 machine->cpus, machine->cpus == 1 ? "" : "s");
	return words;
}

struct words time_words(uint64_t ns)
{
	time_t seconds = (time_t)(ns / NS_PER_S);
	struct words words;
	struct tm fields;

	if (!localtime_r(&seconds, &fields) ||
	    !strftime(words.text, sizeof(words.text), "%F %T %Z", &fields))
		return words_of("an unknown time");
	return words;
}

uint32_t utf8_next(const char **at)
{
	static const uint32_t smallest[] = { 0, 0x80, 0x800, 0x10000 };
	const uint8_t *bytes = (const uint8_t *)(*at)++;

	if (bytes[0] < 0x80)
		return bytes[0];
	if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
		return INVALID_UTF8;

	size_t more = bytes[0] >= 0xf0 ? 3 : bytes[0] >= 0xe0 ? 2 : 1;
	uint32_t code_point = bytes[0] & (0x3fU >> more);

	for (size_t i = 1; i <= more; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return INVALID_UTF8;
		code_point = code_point << 6 | (bytes[i] & 0x3f);
	}
	if (code_point < smallest[more] || code_point > 0x10ffff ||
	    (code_point >= 0xd800 && code_point <= 0xdfff))
		return INVALID_UTF8;
	*at += more;
	return code_point;
}

bool is_control(uint32_t code_point)
{
	return code_point < ' ' || (code_point >= 0x7f && code_point < 0xa0) ||
	       (code_point >= 0x2028 && code_point <= 0x202e) ||
	       (code_point >= 0x2066 && code_point <= 0x2069);
}

void append_printable(struct buffer *out, const char *name)
{
	const char *pending = name;

	while (*name) {
		const char *start = name;
		uint32_t code_point = utf8_next(&name);

		if (code_point != INVALID_UTF8 && !is_control(code_point))
			continue;
		buffer_append(out, pending, (size_t)(start - pending));
		for (; start < name; start++)
			buffer_printf(out, "\\x%02x", (uint8_t)*start);
		pending = name;
	}
	buffer_append(out, pending, (size_t)(name - pending));
}
