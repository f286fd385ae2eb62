/* Whatever can be typed as an option's value. */
#include <string.h>

#include <xprof/base/image_options.h>
#include <xprof/base/parse.h>
#include <xprof/report/filter.h>

#include "fuzzing.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	AUTO_FREE char *text = strndup((const char *)bytes, MIN(size, 200));
	CLEANUP(image_options_deinit) struct image_options images = { 0 };
	CLEANUP(filter_deinit) struct filter filter = { 0 };
	CLEANUP(u32_vec_deinit) u32_vec numbers = { 0 };
	uint64_t value;

	error_destroy(parse_duration(text, &value));
	error_destroy(parse_size(text, &value));
	error_destroy(parse_number_list(text, 999, &numbers));
	error_destroy(image_options_add_guests(&images, text));
	error_destroy(filter_add(&filter, FILTER_SINCE, text));
	error_destroy(filter_add(&filter, FILTER_DOMAIN, text));
	error_destroy(filter_add(&filter, FILTER_SYMBOL, text));
	error_destroy(filter_add_periods(&filter, text));
	error_destroy(filter_add_unit_masks(&filter, text));
	return 0;
}
