/* Formats counts, durations and times, and escapes untrusted names. */
#include "formatting.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <xprof/stream/records.h>

PRINTF(1) static struct short_text short_text_of(const char *format, ...)
{
	struct short_text result;
	va_list args;

	va_start(args, format);
	vsnprintf(result.text, sizeof(result.text), format, args);
	va_end(args);
	return result;
}

struct short_text format_count(uint64_t count)
{
	struct short_text digits = short_text_of("%" PRIu64, count);
	struct short_text result = { "" };
	size_t left = strlen(digits.text);
	char *to = result.text;

	for (const char *digit = digits.text; *digit; digit++) {
		*to++ = *digit;
		if (--left && left % 3 == 0)
			*to++ = ',';
	}
	return result;
}

struct short_text format_plural(uint64_t count, const char *noun)
{
	return short_text_of("%s %s%s", format_count(count).text, noun, count == 1 ? "" : "s");
}

/* Three significant digits, in the first unit that leaves less than a thousand. */
static struct short_text format_scaled(uint64_t amount, const char *const *units, size_t count)
{
	double value = (double)amount;
	size_t unit = 0;

	for (; value >= 999.5 && unit + 1 < count; unit++)
		value /= 1000;

	int decimals = !unit || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;

	return short_text_of("%.*f%s", decimals, value, units[unit]);
}

struct short_text format_duration(uint64_t ns)
{
	static const char *const units[] = { " ns", " us", " ms", " s" };
	uint64_t seconds = ns / NS_PER_S;

	if (seconds >= 3600)
		return short_text_of("%" PRIu64 " h %02" PRIu64 " min", seconds / 3600,
				     seconds / 60 % 60);
	if (seconds >= 600)
		return short_text_of("%" PRIu64 " min %02" PRIu64 " s", seconds / 60, seconds % 60);
	return format_scaled(ns, units, ARRAY_LEN(units));
}

struct short_text format_weight(uint64_t weight, const char *unit)
{
	static const char *const units[] = { "", " k", " M", " G", " T", " P", " E" };

	if (unit_is_time(unit))
		return format_duration(weight);
	return format_scaled(weight, units, ARRAY_LEN(units));
}

struct short_text format_share(uint64_t part, uint64_t whole)
{
	double percent = whole ? 100.0 * (double)part / (double)whole : 0;

	return part && percent < 0.05 ? short_text_of("<0.1%%") : short_text_of("%.1f%%", percent);
}

struct short_text format_instant(uint64_t ns)
{
	const time_t seconds = (time_t)(ns / NS_PER_S);
	struct tm local = { 0 };

	localtime_r(&seconds, &local);
	return short_text_of("%02d:%02d:%02d.%03u", local.tm_hour, local.tm_min, local.tm_sec,
			     (unsigned int)(ns % NS_PER_S / NS_PER_MS));
}

struct short_text format_start(const struct machine_def *machine)
{
	struct short_text result;

	snprintf(result.text, sizeof(result.text), "%s%.40s",
		 machine->flags & MACHINE_START_ESTIMATED ? "about " : "",
		 format_time(machine->start_time).text);
	return result;
}

struct short_text format_cpus(const struct machine_def *machine)
{
	struct short_text result = { "" };
	int used = 0;

	if (!machine->cpus)
		return result;
	if (!*machine->xen_version)
		return format_plural(machine->cpus, "CPU");
	if (machine->physical_cpus)
		used = snprintf(result.text, sizeof(result.text), "%u CPU%s, ",
				machine->physical_cpus, machine->physical_cpus == 1 ? "" : "s");
	snprintf(result.text + used, sizeof(result.text) - (size_t)used, "dom0 has %u vCPU%s",
		 machine->cpus, machine->cpus == 1 ? "" : "s");
	return result;
}

static struct short_text format_time_as(uint64_t ns, const char *layout)
{
	time_t seconds = (time_t)(ns / NS_PER_S);
	struct short_text result;
	struct tm fields;

	if (!localtime_r(&seconds, &fields) ||
	    !strftime(result.text, sizeof(result.text), layout, &fields))
		return short_text_of("an unknown time");
	return result;
}

struct short_text format_time(uint64_t ns)
{
	return format_time_as(ns, "%F %T %Z");
}

struct short_text format_time_in_ms(uint64_t ns)
{
	char layout[sizeof("%F %T.000 %Z")];

	snprintf(layout, sizeof(layout), "%%F %%T.%03u %%Z", (unsigned int)(ns / NS_PER_MS % 1000));
	return format_time_as(ns, layout);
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

	while (*(name = skip_plain(name))) {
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

size_t put_printable(const char *name, FILE *to)
{
	AUTO_BUFFER struct buffer safe = { 0 };

	append_printable(&safe, name);
	fputs(buffer_string(&safe), to);
	return safe.len;
}
