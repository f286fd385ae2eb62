/* Releases of Xen, and guests as toolstacks other than xl name them. */
#include <xprof/base/buffer.h>

#include "testing.h"
#include "xen/domains.h"
#include "xen/selection.h"

#define UUID_START "\x7a\x35\xa8\x28\x4c\x7a\x42\x02\xaf\xec"

static void a_release_is_known_by_its_number_and_interfaces(void **state UNUSED)
{
	assert_int_equal(xen_release_find(XEN_VERSION(4, 15), 0x13, 0x13)->domain_info_bytes, 104);
	assert_int_equal(xen_release_find(XEN_VERSION(4, 16), 0x14, 0x14)->domain_info_bytes, 112);
	/* 4.16-unstable, before its interfaces changed. */
	assert_int_equal(xen_release_find(XEN_VERSION(4, 16), 0x13, 0x13)->domain_info_bytes, 104);
	assert_null(xen_release_find(XEN_VERSION(4, 17), 0x15, 0x14));
	assert_null(xen_release_find(XEN_VERSION(4, 12), 0x12, 0x12));
	assert_null(xen_release_find(XEN_VERSION(5, 0), 0x18, 0x16));
}

static void assert_words(const char *list, const char *expected)
{
	static const char *const guests[] = { "web", "db",   "web,db", "web, the old one",
					      "a,b", "a,b,c" };
	CLEANUP(selection_deinit) struct selection selection = { 0 };
	CLEANUP(string_vec_deinit) string_vec names = { 0 };
	AUTO_BUFFER struct buffer words = { 0 };

	for (size_t i = 0; i < ARRAY_LEN(guests); i++)
		assert_ok(string_vec_add(&names, guests[i]));
	assert_ok(selection_parse(&selection, list, &names));
	vec_each(word, &selection.words)
		buffer_printf(&words, "[%s]", *word);
	assert_string_equal(buffer_string(&words), expected);
}

static void a_name_may_have_commas(void **state UNUSED)
{
	assert_words("db, web, the old one,7", "[db][web, the old one][7]");
	assert_words("all,-web, the old one,-db", "[web, the old one][db]");
	assert_words("a,b,c,a,b", "[a,b,c][a,b]");
	assert_words("web,db", "[web][db]");
	assert_words("web\\,db,not\\, yet", "[web,db][not, yet]");
	assert_words("web, the", "[web][the]");
}

static struct domain_info listed_as(const char *uuid)
{
	struct xen_domctl_getdomaininfo listed = { .domain = 7, .cpu_time = NS_PER_S };
	const struct xen_handles handles = { .release.domain_info_bytes = sizeof(listed) };

	memcpy(listed.handle, uuid, sizeof(listed.handle));
	return domain_info_at(&handles, &listed, 0);
}

static void a_guest_stays_itself_when_xapi_changes_its_uuid(void **state UNUSED)
{
	const struct domain_key key = { 7, UUID_START "\xd0\x49\x4e\x67\x2c\xff" };
	const struct domain_info leaving = listed_as(UUID_START "\0\0\0\0\0\0");
	const struct domain_info other = listed_as(UUID_START "\0\0\0\0\0\2");
	const struct domain_info discarded =
		listed_as("\xde\xad\xbe\xef\xde\xad\xbe\xef\xde\xad\xbe\xef\0\0\0\7");

	assert_true(domain_key_describes(&key, &leaving));
	assert_true(domain_key_matches(&key, NS_PER_S, &leaving));
	assert_false(domain_key_matches(&key, NS_PER_S, &other));
	assert_true(domain_key_matches(&key, NS_PER_S, &discarded));
	assert_false(domain_key_describes(&key, &discarded));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_release_is_known_by_its_number_and_interfaces),
		cmocka_unit_test(a_name_may_have_commas),
		cmocka_unit_test(a_guest_stays_itself_when_xapi_changes_its_uuid),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
