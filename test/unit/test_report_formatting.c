/* Times as they are typed, and names and numbers as they are shown. */
#include "testing.h"

#include <xprof/symbolize/demangle.h>

#include "report/formatting.h"
#include "report/match.h"
#include "report/timestamp.h"

#define CENTRAL_EUROPE "CET-1CEST,M3.5.0,M10.5.0/3"
#define MINUTE (60 * NS_PER_S)
#define DAY (1440 * MINUTE)
#define MONDAY_0310 (UINT64_C(1767579000) * NS_PER_S) /* 2026-01-05 03:10 CET */

static uint64_t parsed(const char *text)
{
	struct timestamp timestamp;

	assert_ok(timestamp_parse(text, MONDAY_0310, &timestamp));
	assert_false(timestamp.is_time_of_day);
	return timestamp.ns;
}

static void dates_are_local_unless_they_have_a_zone(void **state UNUSED)
{
	static const char *const bad[] = { "",
					   "3",
					   "03:60",
					   "03:10:",
					   "03:10Z",
					   "2026-00-05",
					   "2026-02-29",
					   "2026-01-05T03:10+",
					   "2026-01-05 03:10x",
					   "9999-01-01" };
	struct timestamp timestamp;

	assert_int_equal(parsed("2026-01-05 03:10"), MONDAY_0310);
	assert_int_equal(parsed("2026-01-05"), MONDAY_0310 - 190 * MINUTE);
	assert_int_equal(parsed("2026-01-05T03:10:01.25"), MONDAY_0310 + 1250 * NS_PER_MS);
	assert_int_equal(parsed("2026-01-05T02:10:00Z"), MONDAY_0310);
	assert_int_equal(parsed("2026-01-05T07:40+05:30"), MONDAY_0310);
	assert_int_equal(parsed("2026-01-04 18:10:00 -0800"), MONDAY_0310);
	assert_int_equal(parsed("1969-01-01"), 0);
	assert_int_equal(parsed("-15m"), MONDAY_0310 - 15 * MINUTE);
	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		assert_refused(timestamp_parse(bad[i], MONDAY_0310, &timestamp), "not a time");
}

static struct span window_of(const char *since, const char *until, uint64_t start, uint64_t end)
{
	CLEANUP(filter_deinit) struct filter filter = { 0 };

	if (since)
		assert_ok(filter_add(&filter, FILTER_SINCE, since));
	assert_ok(filter_add(&filter, FILTER_UNTIL, until));
	return filter_window(&filter, (struct span){ start, end });
}

static void a_time_of_day_is_the_most_recent_one(void **state UNUSED)
{
	uint64_t week_ago = MONDAY_0310 - 7 * DAY;
	struct span window = window_of("23:50", "03:10", week_ago, MONDAY_0310);

	assert_int_equal(window.start, MONDAY_0310 - 200 * MINUTE);
	assert_int_equal(window.end, MONDAY_0310);
	assert_int_equal(window_of(NULL, "03:15", week_ago, MONDAY_0310).end,
			 MONDAY_0310 + 5 * MINUTE - DAY);
}

static void until_may_lie_just_past_the_end(void **state UNUSED)
{
	uint64_t start = MONDAY_0310, end = MONDAY_0310 + 2 * MINUTE;

	assert_int_equal(window_of(NULL, "03:15", start, end).end, start + 5 * MINUTE);
	assert_int_equal(window_of("03:10", "03:15", start - 7 * DAY, end).end, start + 5 * MINUTE);
	assert_int_equal(window_of(NULL, "03:05", start, end).end, start - 5 * MINUTE);
}

static void a_time_of_day_follows_the_change_of_clocks(void **state UNUSED)
{
	uint64_t twice = parsed("2026-10-25T04:00+01:00"), never = parsed("2026-03-29T04:00+02:00");

	assert_int_equal(window_of("02:30", "04:00", 0, twice).start,
			 parsed("2026-10-25T02:30+01:00"));
	assert_int_equal(window_of("02:30", "04:00", 0, never).start,
			 parsed("2026-03-28T02:30+01:00"));
}

static void numbers_are_rounded_into_the_right_unit(void **state UNUSED)
{
	assert_string_equal(format_count(999).text, "999");
	assert_string_equal(format_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
	assert_string_equal(format_duration(999).text, "999 ns");
	assert_string_equal(format_duration(999999999).text, "1.00 s");
	assert_string_equal(format_duration(9999999).text, "10.0 ms");
	assert_string_equal(format_duration(185 * MINUTE).text, "3 h 05 min");
	assert_string_equal(format_weight(2070000000, "cycles").text, "2.07 G");
	assert_string_equal(format_share(1, 10000).text, "<0.1%");
	assert_string_equal(format_share(0, 0).text, "0.0%");
}

static void assert_demangles(const char *name, const char *expected)
{
	AUTO_BUFFER struct buffer out = { 0 };

	demangle(name, &out);
	assert_string_equal(buffer_string(&out), expected);
}

static void names_are_demangled(void **state UNUSED)
{
	assert_demangles("main", "main");
	assert_demangles("_Zbroken", "_Zbroken");
	assert_demangles("_ZN3app4workEi", "app::work");
	assert_demangles("_ZN3app4workEi@plt", "app::work@plt");
	assert_demangles("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write");
	assert_demangles("_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar");
}

static void a_name_that_would_explode_stays_mangled(void **state UNUSED)
{
	AUTO_BUFFER struct buffer name = { 0 };

	/* Each further template argument is twice the one before. */
	assert_demangles("_Z1fI1aIiiES0_IS1_S1_EEvv",
			 "f<a<int, int>, a<a<int, int>, a<int, int> > >");
	buffer_printf(&name, "_Z1fI1aIiiE");
	for (const char *earlier = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *earlier; earlier++)
		buffer_printf(&name, "S0_IS%c_S%c_E", *earlier, *earlier);
	buffer_printf(&name, "Evv");
	assert_demangles(buffer_string(&name), buffer_string(&name));
}

static void a_long_name_is_demangled_and_keeps_its_end(void **state UNUSED)
{
	for (int rows = 4; rows <= 100; rows *= 5) {
		AUTO_BUFFER struct buffer name = { 0 };
		AUTO_BUFFER struct buffer out = { 0 };

		buffer_printf(&name, "_ZN5TableI");
		for (int i = 0; i < rows * 100; i++)
			buffer_printf(&name, "%s4cell%s", i % 100 ? "" : "J",
				      i % 100 < 99 ? "" : "E");
		buffer_printf(&name, "E4scanEv");
		demangle(buffer_string(&name), &out);
		assert_int_equal(out.len, MIN(rows * 600 + 11, DEMANGLED_MAX_BYTES));
		assert_memory_equal(out.data, "Table<cell, cell", 16);
		assert_contains(buffer_string(&out), "cell, cell>::scan");
	}
}

static void a_name_that_nests_without_end_stays_mangled(void **state UNUSED)
{
	static const char *const openings[] = { "P", "1aI", "F", "XadL_Z1aI", "DTng" };

	for (size_t i = 0; i < ARRAY_LEN(openings); i++) {
		AUTO_BUFFER struct buffer name = { 0 };

		buffer_printf(&name, "_Z1fI");
		while (name.len < 65000)
			buffer_printf(&name, "%s", openings[i]);
		assert_demangles(buffer_string(&name), buffer_string(&name));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(dates_are_local_unless_they_have_a_zone),
		cmocka_unit_test(a_time_of_day_is_the_most_recent_one),
		cmocka_unit_test(until_may_lie_just_past_the_end),
		cmocka_unit_test(a_time_of_day_follows_the_change_of_clocks),
		cmocka_unit_test(numbers_are_rounded_into_the_right_unit),
		cmocka_unit_test(names_are_demangled),
		cmocka_unit_test(a_long_name_is_demangled_and_keeps_its_end),
		cmocka_unit_test(a_name_that_nests_without_end_stays_mangled),
		cmocka_unit_test(a_name_that_would_explode_stays_mangled),
	};

	setenv("TZ", CENTRAL_EUROPE, 1);
	tzset();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
