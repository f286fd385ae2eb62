/* opreport: a session's samples by image or by function. */
#include <string.h>

#include "compat.h"
#include "reading.h"

static const char help[] =
	"Usage: opreport [options] [specification | { specification } { specification }]\n"
	"\n"
	"Show a session's samples by image or by function, in OProfile's layout.\n"
	"\n"
	"  -l, --symbols                 by function\n"
	"  -d, --details                 and by address\n"
	"  -c, --callgraph               with each function's callers and callees\n"
	"  -g, --debug-info              add source files and lines\n"
	"  -w, --show-address            add addresses\n"
	"  -a, --accumulated             add running totals\n"
	"  -%, --global-percent          make every share one of all samples\n"
	"  -f, --long-filenames          show whole paths\n"
	"  -n, --no-header               show only the rows\n"
	"  -s, --sort LIST               sample,image,app-name,symbol,debug,vma\n"
	"  -r, --reverse-sort            in the opposite order\n"
	"  -X, --xml                     write XML\n"
	"  -o, --output-file FILE        write here, not to standard output\n" SYMBOL_HELP
		READING_HELP;

static const struct option long_options[] = {
	{ "symbols", no_argument, NULL, 'l' },
	{ "details", no_argument, NULL, 'd' },
	{ "callgraph", no_argument, NULL, 'c' },
	{ "debug-info", no_argument, NULL, 'g' },
	{ "show-address", no_argument, NULL, 'w' },
	{ "accumulated", no_argument, NULL, 'a' },
	{ "global-percent", no_argument, NULL, '%' },
	{ "long-filenames", no_argument, NULL, 'f' },
	{ "no-header", no_argument, NULL, 'n' },
	{ "sort", required_argument, NULL, 's' },
	{ "reverse-sort", no_argument, NULL, 'r' },
	{ "xml", no_argument, NULL, 'X' },
	{ "output-file", required_argument, NULL, 'o' },
	SYMBOL_OPTIONS,
	READING_OPTIONS,
	{ 0 },
};

struct opreport {
	struct reading_job job;
	bool by_symbol, as_xml;
};

static struct opreport *opreport_of(struct reading_job *job)
{
	return CONTAINER_OF(job, struct opreport, job);
}

static struct error *parse_order(const char *list, struct op_options *options)
{
	static const char *const keys[ORDER_COUNT] = {
		[ORDER_SAMPLE] = "sample", [ORDER_IMAGE] = "image", [ORDER_APP_NAME] = "app-name",
		[ORDER_SYMBOL] = "symbol", [ORDER_DEBUG] = "debug", [ORDER_VMA] = "vma",
	};
	CLEANUP(string_vec_deinit) string_vec names = { 0 };

	TRY(parse_list(list, &names));
	vec_each(name, &names) {
		enum op_order order = 0;
		size_t at = 0;

		while (order < ORDER_COUNT && strcmp(*name, keys[order]) != 0)
			order++;
		if (order == ORDER_COUNT)
			return error_new(
				"'%s' is not sample, image, app-name, symbol, debug or vma", *name);
		while (at < options->order_len && options->order[at] != order)
			at++;
		options->order[at] = order;
		options->order_len += at == options->order_len;
	}
	return NULL;
}

static struct error *take(struct reading_job *job, int option, char **argv)
{
	struct op_options *options = &job->options;
	const struct {
		int letter;
		bool *value;
	} switches[] = {
		{ 'd', &job->with_addresses },	    { 'g', &job->with_lines },
		{ 'w', &options->addresses },	    { 'a', &options->accumulated },
		{ '%', &options->global_percent },  { 'f', &options->long_names },
		{ 'n', &options->no_header },	    { 'r', &options->reversed },
		{ 'X', &opreport_of(job)->as_xml }, { 'l', &opreport_of(job)->by_symbol },
		{ 'c', &job->with_callers },
	};

	for (size_t i = 0; i < ARRAY_LEN(switches); i++) {
		if (option == switches[i].letter) {
			*switches[i].value = true;
			return NULL;
		}
	}
	if (option == 's')
		return in_option("--sort", parse_order(optarg, options));
	return reading_take(job, option, argv);
}

static struct error *check(struct reading_job *job)
{
	const struct opreport *args = opreport_of(job);
	struct op_options *options = &job->options;

	options->addresses |= job->with_addresses;
	if (args->as_xml)
		job->format = "xml";
	else if (args->by_symbol || job->with_callers || job->with_lines || options->addresses ||
		 options->accumulated || options->symbols.len || options->excluded_symbols.len ||
		 job->count > 1)
		job->format = "symbols";
	else
		job->format = "summary";
	if (job->with_callers && job->with_addresses)
		return error_new("--callgraph and --details do not go together; give one");
	if (job->count > 1 && (job->with_callers || job->with_addresses || args->as_xml))
		return error_new("a difference is a list of symbols; leave out --callgraph, "
				 "--details and --xml");
	return NULL;
}

int opreport_main(int argc, char **argv)
{
	static const struct reading_command command = {
		help,	       READING_LETTERS SYMBOL_LETTERS "ldcgwa%fns:rXo:",
		long_options,  true,
		take,	       check,
		reading_write,
	};
	struct opreport opreport = { 0 };
	const int status = reading_main(&command, &opreport.job, argc, argv);

	reading_job_deinit(&opreport.job);
	return status;
}
