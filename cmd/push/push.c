/* xprof push: sends a recording to Pyroscope or Parca. */
#include <inttypes.h>
#include <string.h>

#include <xprof/collector/collector.h>
#include <xprof/stream/segments.h>

#include "analysis.h"
#include "credentials.h"

#define DEFAULT_RETRIES 5
#define MAX_RETRIES 1000

static const char help[] =
	"Usage: xprof push --pyroscope URL [options] [FILE]\n"
	"       xprof push --parca URL [options] [FILE]\n"
	"\n"
	"Send a recording (default " DEFAULT_RECORDING ") to a store of profiles, by the minute,\n"
	"labelled by host, domain and layer. It suits record's --on-rotate. It runs curl.\n"
	"\n"
	"      --pyroscope URL     the server, as in http://server:4040\n"
	"      --parca URL         the server, as in http://server:7070\n"
	"      --credentials FILE  lines of user, password, token, tenant or ca-file = VALUE\n"
	"      --retries N         how often a request that fails is tried again (default 5)\n"
	"  -i, --input FILE        the same as FILE\n" ANALYSIS_HELP;

enum {
	OPTION_PYROSCOPE = OPTION_OWN,
	OPTION_PARCA,
	OPTION_CREDENTIALS,
	OPTION_RETRIES,
};

static const struct option long_options[] = {
	{ "pyroscope", required_argument, NULL, OPTION_PYROSCOPE },
	{ "parca", required_argument, NULL, OPTION_PARCA },
	{ "credentials", required_argument, NULL, OPTION_CREDENTIALS },
	{ "retries", required_argument, NULL, OPTION_RETRIES },
	{ "input", required_argument, NULL, 'i' },
	ANALYSIS_OPTIONS,
	{ 0 },
};

struct push_arguments {
	struct analysis analysis;
	struct push_target target;
	const char *credentials;
	struct buffer secrets;
};

static void push_arguments_deinit(struct push_arguments *args)
{
	analysis_deinit(&args->analysis);
	buffer_deinit(&args->secrets);
	close_fd(&args->target.receipts);
}

static struct error *take_option(struct push_arguments *args, int option, char **argv)
{
	uint64_t retries;

	switch (option) {
	case OPTION_PYROSCOPE:
	case OPTION_PARCA:
		if (args->target.url)
			return error_new("give one server; for two, run xprof push twice");
		args->target.kind = option == OPTION_PARCA ? STORE_PARCA : STORE_PYROSCOPE;
		args->target.url = optarg;
		return NULL;
	case OPTION_CREDENTIALS:
		args->credentials = optarg;
		return NULL;
	case OPTION_RETRIES:
		TRY(in_option("--retries", parse_number(optarg, 0, MAX_RETRIES, &retries)));
		args->target.retries = (unsigned int)retries;
		return NULL;
	case 'o':
		return error_new("push writes no file; for one, use xprof report --format=pprof");
	default:
		return analysis_take(&args->analysis, option, argv);
	}
}

static struct error *parse_arguments(int argc, char **argv, struct push_arguments *args)
{
	struct report_request *request = &args->analysis.request;

	for (int option; (option = getopt_long(argc, argv, ":i:o:h", long_options, NULL)) != -1;)
		TRY(take_option(args, option, argv));
	if (args->analysis.wants_help)
		return NULL;
	for (; optind < argc; optind++)
		TRY_ALLOC(vec_push(&request->inputs, argv[optind]));
	if (!args->target.url)
		return error_new("no server is named; give --pyroscope URL or --parca URL");
	if (args->credentials)
		TRY(credentials_read(args->credentials, &args->secrets, &args->target.access));
	TRY(push_target_check(&args->target));
	push_prepare_request(request);
	return filter_check(&request->filter);
}

static struct error *push(struct push_arguments *args)
{
	const struct report_request *request = &args->analysis.request;
	CLEANUP(profile_destroyp) struct profile *profile = NULL;
	struct push_totals totals;

	TRY(analysis_prepare(&args->analysis));
	TRY(profile_load(request, &profile));
	if (request->inputs.len == 1)
		args->target.receipts = segment_open_mark(request->inputs.data[0]);
	TRY(privileges_renounce());
	vec_each(warning, profile_warnings(profile))
		if (warning->urgent)
			say("warning: %s", warning->text);

	struct error *error = push_profile(profile, &args->target, &totals);

	if (error)
		return totals.sent ? error_wrap(error, "only %" PRIu64 " profiles were sent",
						totals.sent)
				   : error;
	say("sent %" PRIu64 " profile%s to %s%s", totals.sent, totals.sent == 1 ? "" : "s",
	    args->target.url, totals.sent_earlier ? ", which had the others already" : "");
	return NULL;
}

int push_main(int argc, char **argv)
{
	CLEANUP(push_arguments_deinit)
	struct push_arguments args = {
		.target = { .retries = DEFAULT_RETRIES, .receipts = -1, .tell_user = tell_user }
	};
	struct error *error = parse_arguments(argc, argv, &args);

	if (error)
		return fail(error, EXIT_USAGE);
	if (args.analysis.wants_help)
		return fputs(help, stdout) < 0;
	error = push(&args);
	return error ? fail(error, EXIT_FAILURE) : EXIT_SUCCESS;
}
