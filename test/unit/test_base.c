#include "testing.h"

#include <errno.h>

#include <xprof/base/buffer.h>
#include <xprof/base/cursor.h>
#include <xprof/base/intern.h>
#include <xprof/base/map.h>
#include <xprof/base/parse.h>

/* Few keys make a small table, where runs often wrap around its end. */
static void check_map_against_an_array(uint32_t keys)
{
	AUTO_FREE uint64_t *model = calloc(keys, sizeof(*model));
	CLEANUP(map_deinit) struct map map = { 0 };
	uint64_t seed = keys;
	size_t len = 0, seen = 0;

	require(model);
	for (uint64_t step = 1; step <= 20000; step++) {
		uint64_t key = random_below(&seed, keys);

		len -= model[key] != 0;
		model[key] = random_below(&seed, 3) ? step : 0;
		len += model[key] != 0;
		if (model[key])
			assert_true(map_put(&map, key << 40, step));
		else
			map_remove(&map, key << 40);
		assert_int_equal(map.len, len);
		for (key = 0; key < keys; key++)
			assert_int_equal(map_get(&map, key << 40), model[key]);
	}
	map_each(entry, &map) {
		assert_int_equal(entry->value, model[entry->key >> 40]);
		seen++;
	}
	assert_int_equal(seen, len);
}

static void map_agrees_with_an_array(void **state UNUSED)
{
	check_map_against_an_array(14);
	check_map_against_an_array(270);
}

static void intern_numbers_keys_and_never_moves_them(void **state UNUSED)
{
	CLEANUP(intern_deinit) struct intern table = { 0 };

	assert_int_equal(intern_find(&table, "a", 1), 0);
	assert_int_equal(intern_add(&table, "a", 1), 1);
	assert_int_equal(intern_add(&table, "a", 2), 2);
	assert_int_equal(intern_add(&table, "", 0), 3);

	const char *first = intern_get(&table, 1);

	/* So many that some share a 32-bit hash. */
	for (int round = 0; round < 2; round++)
		for (uint64_t key = 0; key < 300000; key++)
			assert_int_equal(intern_add(&table, &key, sizeof(key)), key + 4);
	assert_int_equal(intern_find(&table, "", 0), 3);
	assert_int_equal(intern_find(&table, "b", 1), 0);
	assert_ptr_equal(intern_get(&table, 1), first);
	assert_string_equal(first, "a");
}

static void varints_round_trip_at_every_width(void **state UNUSED)
{
	AUTO_BUFFER struct buffer bytes = { 0 };

	for (unsigned int shift = 0; shift < 64; shift++) {
		buffer_varint(&bytes, UINT64_C(1) << shift);
		buffer_varint(&bytes, UINT64_MAX >> shift);
	}

	struct cursor cursor = cursor_over(bytes.data, bytes.len);

	for (unsigned int shift = 0; shift < 64; shift++) {
		assert_int_equal(cursor_varint(&cursor), UINT64_C(1) << shift);
		assert_int_equal(cursor_varint(&cursor), UINT64_MAX >> shift);
	}
	assert_false(cursor.failed || cursor.left);
}

static void cursor_refuses_bad_varints(void **state UNUSED)
{
	static const char *const bad[] = { "", "\x80", "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x02",
					   "\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01" };

	for (size_t i = 0; i < ARRAY_LEN(bad); i++) {
		struct cursor cursor = cursor_over(bad[i], strlen(bad[i]));

		assert_int_equal(cursor_varint(&cursor), 0);
		assert_true(cursor.failed);
	}

	struct cursor cursor = cursor_over("\x05\x06", 2);

	assert_int_equal(cursor_bounded(&cursor, 5), 5);
	assert_int_equal(cursor_bounded(&cursor, 5), 0);
	assert_true(cursor.failed);
}

static void cursor_stays_failed_after_the_end(void **state UNUSED)
{
	struct cursor cursor = cursor_over("\x01\x02hi\0abc", 8);

	assert_int_equal(cursor_u16(&cursor), 0x0201);
	assert_string_equal(cursor_string(&cursor), "hi");

	struct cursor unterminated = cursor;

	assert_string_equal(cursor_string(&unterminated), "");
	assert_true(unterminated.failed);
	assert_true(cursor_slice(&cursor, UINT64_MAX).failed);
	assert_int_equal(cursor_u8(&cursor), 0);
	assert_true(cursor.failed);
}

static void lists_are_split_and_trimmed(void **state UNUSED)
{
	CLEANUP(string_vec_deinit) string_vec items = { 0 };

	assert_ok(parse_list(" web , my db,", &items));
	require(items.len == 2);
	assert_string_equal(items.data[0], "web");
	assert_string_equal(items.data[1], "my db");
	assert_refused(parse_list("a,,b", &items), "empty item");
	assert_refused(parse_list("", &items), "empty item");
}

static void numbers_are_whole_and_in_range(void **state UNUSED)
{
	static const char *const bad[] = {
		"", "-1", "+1", "1x", "0x1", "1.5", "18446744073709551616"
	};
	static const uint32_t expected[] = { 0, 2, 3, 4, 7 };
	CLEANUP(u32_vec_deinit) u32_vec numbers = { 0 };
	uint64_t value;

	assert_ok(parse_number("010", 10, 10, &value));
	assert_int_equal(value, 10);
	assert_refused(parse_number("11", 0, 10, &value), "from 0 to 10");
	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		assert_refused(parse_number(bad[i], 0, UINT64_MAX, &value), "not a whole number");

	assert_ok(parse_number_list("7 2-4,0,3", 9, &numbers));
	assert_int_equal(numbers.len, ARRAY_LEN(expected));
	assert_memory_equal(numbers.data, expected, sizeof(expected));
	assert_refused(parse_number_list("4-2", 9, &numbers), "from 4 to 9");
	assert_refused(parse_number_list(",", 9, &numbers), "empty");
}

static void durations_take_units(void **state UNUSED)
{
	static const struct {
		const char *text;
		uint64_t ms;
	} good[] = { { "10", 10000 },
		     { "250ms", 250 },
		     { "1.5h", 5400000 },
		     { "1h30m", 5400000 },
		     { "2 days", 172800000 } };
	static const char *const bad[] = { "", "s", "-1s", "1e3", "1.2.3s", "1h30", "5 moons" };
	uint64_t ns;

	for (size_t i = 0; i < ARRAY_LEN(good); i++) {
		assert_ok(parse_duration(good[i].text, &ns));
		assert_int_equal(ns, good[i].ms * NS_PER_MS);
	}
	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		assert_refused(parse_duration(bad[i], &ns), "not a length of time");
	assert_refused(parse_duration("99999w", &ns), "too long");
}

static void errors_keep_code_and_cause_through_wrapping_and_packing(void **state)
{
	struct error *inner = error_new("%s is %d bytes; give %s", "a; b", 12, "another");
	AUTO_ERROR struct error *sent = error_advise(
		error_wrap(error_with_code(ERROR_GUEST_STARTING, inner), "domain %d", 3),
		"or wait");
	const struct packed_error packed = error_pack(sent), success = error_pack(NULL);
	AUTO_ERROR struct error *got = error_unpack(&packed);
	AUTO_ERROR struct error *denied = error_advise(error_system(EACCES, "a"), "run as root");

	(void)state;
	require(got);
	assert_true(error_is(got, ERROR_GUEST_STARTING) && !error_is(got, ERROR_TRACE_IN_USE));
	assert_string_equal(got->message, "domain 3: a; b is 12 bytes; give another; or wait");
	assert_string_equal(got->cause, "domain 3: a; b is 12 bytes");
	assert_int_equal(denied->errnum, EACCES);
	assert_string_equal(denied->cause, "a: Permission denied");
	assert_null(error_unpack(&success));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(map_agrees_with_an_array),
		cmocka_unit_test(intern_numbers_keys_and_never_moves_them),
		cmocka_unit_test(varints_round_trip_at_every_width),
		cmocka_unit_test(cursor_refuses_bad_varints),
		cmocka_unit_test(cursor_stays_failed_after_the_end),
		cmocka_unit_test(lists_are_split_and_trimmed),
		cmocka_unit_test(numbers_are_whole_and_in_range),
		cmocka_unit_test(durations_take_units),
		cmocka_unit_test(errors_keep_code_and_cause_through_wrapping_and_packing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
