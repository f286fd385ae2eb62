#include <fcntl.h>

#include <xprof/recorder/import.h>

#include "fuzzing.h"

static void ignore(const char *line)
{
	(void)line;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	AUTO_CLOSE int input = file_of(bytes, size);
	AUTO_CLOSE int output = open("/dev/null", O_WRONLY);
	const struct image_options images = { 0 };
	struct resolver_totals totals;

	error_destroy(recorder_import(
		&(struct import_options){ "input", input, output, &images, ignore }, &totals));
	return 0;
}
