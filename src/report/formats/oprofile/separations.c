/* Reads opcontrol's --separate. */
#include <xprof/report/oprofile.h>

#include <string.h>

static const struct {
	const char *name;
	unsigned int separate;
} separations[] = {
	{ "none", 0 },
	{ "lib", SEPARATE_LIB },
	{ "kernel", SEPARATE_LIB | SEPARATE_KERNEL },
	{ "thread", SEPARATE_THREAD | SEPARATE_PROCESS },
	{ "cpu", SEPARATE_CPU },
	{ "library", SEPARATE_LIB },
	{ "all",
	  SEPARATE_LIB | SEPARATE_KERNEL | SEPARATE_THREAD | SEPARATE_PROCESS | SEPARATE_CPU },
};

struct error *separation_parse(const char *list, unsigned int *out)
{
	CLEANUP(string_vec_deinit) string_vec names = { 0 };

	*out = 0;
	TRY(parse_list(list, &names));
	vec_each(name, &names) {
		size_t i = 0;

		while (i < ARRAY_LEN(separations) && strcmp(*name, separations[i].name) != 0)
			i++;
		if (i == ARRAY_LEN(separations))
			return error_new("'%s' is not none, lib, kernel, thread, cpu or all",
					 *name);
		*out = i ? *out | separations[i].separate : 0;
	}
	return NULL;
}
