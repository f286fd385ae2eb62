/* Reads opcontrol's --separate. */
#include <xprof/report/oprofile.h>

#include <string.h>

#define MARK " # oprofile: "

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

void op_setup_append(const struct op_setup *setup, struct buffer *command_line)
{
	buffer_printf(command_line, MARK "separate=%#x depth=%u mhz=%g image=%s", setup->separate,
		      setup->depth, setup->mhz, setup->images);
}

static const char *value_of(const char *comment, const char *name)
{
	const char *found = strstr(comment, name);

	return found ? found + strlen(name) : "";
}

struct op_setup op_setup_read(const char *command_line)
{
	const char *comment = NULL;

	/* The profiled command's own words come first, and may be anything. */
	for (const char *at = command_line; (at = strstr(at, MARK "separate=")); at++)
		comment = at;
	if (!comment)
		return (struct op_setup){ SEPARATE_LIB | SEPARATE_KERNEL, STACK_DEPTH_MAX, 0, "",
					  false };
	return (struct op_setup){
		.separate = (unsigned int)strtoul(value_of(comment, " separate="), NULL, 16),
		.depth = (unsigned int)strtoul(value_of(comment, " depth="), NULL, 10),
		.mhz = strtod(value_of(comment, " mhz="), NULL),
		.images = value_of(comment, " image="),
		.is_recorded = true,
	};
}
