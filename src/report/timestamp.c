/* Parses dates, times of day and relative times. */
#include "timestamp.h"

#include <ctype.h>
#include <string.h>

#define LAST_YEAR 2500	  /* nanoseconds since 1970 fit 64 bits until 2554 */
#define SECONDS_DIGITS 10 /* since 1970, from 2001 to 2286 */

static bool take_char(const char **at, const char *choices)
{
	if (!**at || !strchr(choices, **at))
		return false;
	++*at;
	return true;
}

static bool take_number(const char **at, int min_digits, int max_digits, int limit, int *value)
{
	int digits = 0;

	for (*value = 0; digits < max_digits && isdigit((unsigned char)**at); digits++)
		*value = *value * 10 + *(*at)++ - '0';
	return digits >= min_digits && *value <= limit;
}

/* Of a second, in nanoseconds. There need be none. */
static bool take_fraction(const char **at, uint64_t *fraction)
{
	if (!take_char(at, ".,"))
		return true;

	const char *first = *at;

	for (uint64_t place = NS_PER_S / 10; isdigit((unsigned char)**at); place /= 10)
		*fraction += place * (uint64_t)(*(*at)++ - '0');
	return *at != first;
}

static bool take_clock(const char **at, struct tm *fields, uint64_t *fraction)
{
	if (!take_number(at, 1, 2, 23, &fields->tm_hour) || !take_char(at, ":") ||
	    !take_number(at, 2, 2, 59, &fields->tm_min))
		return false;
	return !take_char(at, ":") ||
	       (take_number(at, 2, 2, 59, &fields->tm_sec) && take_fraction(at, fraction));
}

static bool take_date(const char **at, struct tm *fields)
{
	int year, month, day;

	if (!take_number(at, 4, 4, LAST_YEAR, &year) || !take_char(at, "-") ||
	    !take_number(at, 2, 2, 12, &month) || !take_char(at, "-") ||
	    !take_number(at, 2, 2, 31, &day))
		return false;
	*fields = (struct tm){ .tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day };

	/* timegm moves a day that does not exist into another month. */
	timegm(fields);
	return fields->tm_mon == month - 1;
}

static bool take_zone(const char **at, int *seconds_east)
{
	int sign = **at == '-' ? -1 : 1;
	int hours = 0, minutes = 0;

	if (!take_char(at, "Zz")) {
		if (!take_char(at, "+-") || !take_number(at, 2, 2, 23, &hours))
			return false;
		if ((take_char(at, ":") || **at) && !take_number(at, 2, 2, 59, &minutes))
			return false;
	}
	*seconds_east = sign * (hours * 3600 + minutes * 60);
	return true;
}

static bool parse_time_of_day(const char *at, struct timestamp *out)
{
	struct tm fields = { 0 };
	uint64_t fraction = 0;

	if (!take_clock(&at, &fields, &fraction) || *at)
		return false;

	int seconds = fields.tm_hour * 3600 + fields.tm_min * 60 + fields.tm_sec;

	*out = (struct timestamp){ true, (uint64_t)seconds * NS_PER_S + fraction };
	return true;
}

/* A zone's name, as reports print it, says nothing of its offset unless it is this machine's. */
static struct error *in_named_zone(struct tm fields, const char *name, time_t *seconds)
{
	for (int summer = 0; summer <= 1; summer++) {
		struct tm local = fields;

		local.tm_isdst = summer;
		*seconds = mktime(&local);
		if (local.tm_hour == fields.tm_hour && local.tm_zone &&
		    strcasecmp(local.tm_zone, name) == 0)
			return NULL;
	}
	if (strcasecmp(name, "UTC") != 0 && strcasecmp(name, "GMT") != 0)
		return error_new("%s is not this machine's time zone on that day; give its offset, "
				 "such as +01:00, or set TZ",
				 name);
	*seconds = timegm(&fields);
	return NULL;
}

static bool is_zone_name(const char *text)
{
	size_t length = 0;

	while (isalpha((unsigned char)text[length]))
		length++;
	return length >= 3 && length <= 6 && !text[length];
}

/* As in the names of segments. */
static bool take_basic_form(const char **at, struct tm *fields)
{
	const char *end = strptime(*at, "%Y%m%dT%H%M%S", fields);

	if (!end || end - *at != sizeof("20260105T031000") - 1 ||
	    fields->tm_year + 1900 > LAST_YEAR)
		return false;
	*at = end;
	return true;
}

static bool take_date_and_time(const char **at, struct tm *fields, uint64_t *fraction)
{
	if (take_basic_form(at, fields))
		return true;
	return take_date(at, fields) &&
	       (!**at || (take_char(at, "Tt ") && take_clock(at, fields, fraction)));
}

/* Seconds as --format=script prints them, or nanoseconds as JSON has them. */
static bool parse_since_1970(const char *at, struct timestamp *out)
{
	const size_t digits = strspn(at, "0123456789");
	uint64_t ns = strtoull(at, NULL, 10), fraction = 0;

	at += digits;
	if (digits == SECONDS_DIGITS && take_fraction(&at, &fraction))
		ns = ns * NS_PER_S + fraction;
	else if (digits != SECONDS_DIGITS + 9)
		return false;
	take_char(&at, ":");
	*out = (struct timestamp){ false, ns };
	return !*at;
}

static struct error *not_a_time(const char *text)
{
	return error_new("'%s' is not a time; write it like 03:10, '2026-01-05 03:10', "
			 "2026-01-05T03:10:00Z or -15m",
			 text);
}

static struct error *parse_date_and_time(const char *text, struct timestamp *out)
{
	static const char estimate[] = "about ";
	const char *at = text + (strncmp(text, estimate, strlen(estimate)) ? 0 : strlen(estimate));
	struct tm fields = { 0 };
	uint64_t fraction = 0;
	int seconds_east;
	time_t seconds;

	if (!take_date_and_time(&at, &fields, &fraction))
		return not_a_time(text);
	if (!*at) {
		fields.tm_isdst = -1;
		seconds = mktime(&fields);
	} else if (take_char(&at, " ") && is_zone_name(at)) {
		TRY(in_named_zone(fields, at, &seconds));
	} else if (take_zone(&at, &seconds_east) && !*at) {
		seconds = timegm(&fields) - seconds_east;
	} else {
		return not_a_time(text);
	}
	*out = (struct timestamp){ false,
				   seconds < 0 ? 0 : (uint64_t)seconds * NS_PER_S + fraction };
	return NULL;
}

struct error *timestamp_parse(const char *text, uint64_t now, struct timestamp *out)
{
	if (text[0] == '-') {
		uint64_t ago;

		TRY(parse_duration(text + 1, &ago));
		*out = (struct timestamp){ false, now - MIN(ago, now) };
		return NULL;
	}
	if (parse_time_of_day(text, out) || parse_since_1970(text, out))
		return NULL;
	return parse_date_and_time(text, out);
}

struct occurrences time_of_day_around(uint64_t time_of_day, uint64_t reference)
{
	struct occurrences found = { 0, UINT64_MAX };
	time_t reference_seconds = (time_t)(reference / NS_PER_S);
	int clock = (int)(time_of_day / NS_PER_S);
	struct tm wanted;

	if (!localtime_r(&reference_seconds, &wanted))
		return found;
	wanted.tm_hour = clock / 3600;
	wanted.tm_min = clock / 60 % 60;
	wanted.tm_sec = clock % 60;

	/* When the clocks change, a day shows some times twice and others never. */
	for (int days = -2; days <= 2; days++) {
		for (int summer = 0; summer <= 1; summer++) {
			struct tm fields = wanted;

			fields.tm_mday += days;
			fields.tm_isdst = summer;

			time_t seconds = mktime(&fields);
			uint64_t time = (uint64_t)seconds * NS_PER_S + time_of_day % NS_PER_S;

			if (seconds < 0 || fields.tm_hour != wanted.tm_hour ||
			    fields.tm_min != wanted.tm_min)
				continue;
			if (time <= reference)
				found.latest = MAX(found.latest, time);
			else
				found.next = MIN(found.next, time);
		}
	}
	return found;
}
