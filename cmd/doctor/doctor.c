/* xprof doctor: makes short recordings, so that what it says works is what has just worked. */
#include "cmd.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include <xprof/collector/machine.h>
#include <xprof/stream/reason_text.h>

#include "self_test.h"
#include "trial.h"

static const char help[] =
	"Usage: xprof doctor [--self-test]\n"
	"\n"
	"Say what xprof can do on this host, and how to get the rest: privileges, the PMU,\n"
	"kernel symbols, Xen's sources, and what can be seen of each guest. It makes a few\n"
	"short recordings. It changes nothing in Xen, and pauses no guest.\n"
	"\n"
	"      --self-test   check xprof's answers against known truth, in under 30 s, and\n"
	"                    print the results for a bug report. It polls every guest for 4 s.\n"
	"  -h, --help        show this\n";

/* What one trial saw of a domain. */
struct trial_domain {
	char title[300];
	char unnamed[400]; /* why kernel samples lacked names */
	uint64_t samples, kernel, named, with_task, whole;
};

struct trial {
	struct error *failure;		  /* of the recorder; NULL if it worked */
	VEC(struct trial_domain) domains; /* by id in the recording */
};

static void trial_deinit(struct trial *trial)
{
	error_destroy(trial->failure);
	vec_deinit(&trial->domains);
}

static void tally(const struct part *part, const struct sample *sample, struct trial *trial)
{
	const struct context_def *context = &part->contexts.data[sample->context];
	const struct frame_def *frame = &part->frames.data[part->stacks.data[sample->stack].frame];
	const struct image_def *image = &part->images.data[frame->image];
	struct trial_domain *seen = &trial->domains.data[context->domain];

	seen->samples++;
	seen->with_task += context->pid != NO_NUMBER;
	if (image->layer != LAYER_KERNEL)
		return;
	seen->kernel++;
	seen->named += frame->symbol != 0;
	seen->whole += !(context->flags & CONTEXT_CUT);
	if (frame->symbol)
		return;

	AUTO_BUFFER struct buffer cause = { 0 };

	reason_cause(&image->why_unnamed, &cause);
	SET_TEXT(seen->unnamed, buffer_string(&cause));
}

static struct error *take_part(void *context, const struct part *part)
{
	struct trial *trial = context;

	TRY_ALLOC(vec_resize(&trial->domains, part->domains.len));
	for (size_t id = 1; id < part->domains.len; id++)
		if (part->domains.data[id].name && part->domains.data[id].kind != DOMAIN_HOST)
			snprintf(trial->domains.data[id].title,
				 sizeof(trial->domains.data[id].title), "domain %u (%s)",
				 part->domains.data[id].domid, part->domains.data[id].name);
	return NULL;
}

static void take_batch(void *context, const struct part *part, const struct batch *batch)
{
	vec_each(sample, &batch->samples)
		tally(part, sample, context);
}

/* event is NULL for the default. The error is doctor's own: the recorder's goes in the trial. */
static struct error *run_trial(const char *event, struct recorder_options options,
			       struct trial *trial)
{
	/* It keeps a CPU busy, in the kernel for the most part. */
	char *const command[] = { (char[]){ "dd" }, (char[]){ "if=/dev/urandom" },
				  (char[]){ "of=/dev/null" }, NULL };
	CLEANUP(memory_segment_deinit) struct memory_segment recording = { 0 };

	options.command = command;
	options.duration = options.duration ?: NS_PER_MS;
	trial->failure = trial_record(&(struct trial_plan){ .event = event, .options = options },
				      &recording);
	if (trial->failure)
		return NULL;
	return trial_read(&recording, (struct trial_reader){ take_part, take_batch, trial });
}

static void verdict(bool works, const char *subject, const char *detail)
{
	AUTO_BUFFER struct buffer line = { 0 };

	buffer_printf(&line, "%-4s %-16s %.*s", works ? "yes" : "no", subject,
		      (int)strcspn(detail, "\n"), detail);
	buffer_string(&line);
	if (!line.failed)
		puts(make_printable((char *)line.data));
}

static void verdict_of(const struct error *failure, const char *subject, const char *use)
{
	verdict(!failure, subject, failure ? failure->message : use);
}

static struct error *check_sampling(const char *event, struct recorder_options options,
				    const char *subject, const char *use)
{
	CLEANUP(trial_deinit) struct trial trial = { 0 };

	TRY(run_trial(event, options, &trial));
	verdict_of(trial.failure, subject, use);
	return NULL;
}

static struct error *check_kernel(void)
{
	CLEANUP(trial_deinit) struct trial trial = { 0 };

	TRY(run_trial("cpu-clock:k", (struct recorder_options){ .duration = 100 * NS_PER_MS },
		      &trial));
	verdict_of(trial.failure, "kernel", "can be sampled");
	if (trial.failure)
		return NULL;

	const struct trial_domain *host = &trial.domains.data[HOST_DOMAIN];

	verdict(host->named, "kernel symbols",
		host->named    ? "its functions are named"
		: host->kernel ? host->unnamed
			       : "no sample came");
	return NULL;
}

static struct error *count_name(void *context, const struct event *event, const char *description)
{
	(void)event, (void)description;
	++*(size_t *)context;
	return NULL;
}

static void check_names(enum event_family family, const char *subject)
{
	size_t count = 0;
	AUTO_ERROR struct error *error =
		events_list(family, &(struct event_visitor){ count_name, &count });
	char detail[100];

	snprintf(detail, sizeof(detail), "%zu names are known; xprof list says which work", count);
	verdict(count, subject, error ? error->message : detail);
}

static void describe_guest(const struct trial_domain *guest)
{
	AUTO_BUFFER struct buffer detail = { 0 };

	if (!guest->samples)
		buffer_printf(&detail, "it was idle or paused, so there was nothing to see");
	else
		buffer_printf(&detail, "tasks %s", guest->with_task ? "are seen" : "are not seen");
	if (guest->kernel)
		buffer_printf(&detail, "; of %" PRIu64 " kernel samples, %" PRIu64 " named; %s",
			      guest->kernel, guest->named,
			      guest->whole ? "stacks can be walked" : "no whole stack was seen");
	else if (guest->samples)
		buffer_printf(&detail, "; it ran only in user space");
	if (guest->kernel && !guest->named)
		buffer_printf(&detail, ": %s", guest->unnamed);
	verdict(guest->named || guest->with_task, guest->title, buffer_string(&detail));
}

static struct error *check_xen(void)
{
	const struct recorder_options all_guests = {
		.whole_host = true,
		.guests = "all",
		.duration = 2 * NS_PER_S,
		.rate.frequency = 9,
		.stacks = true,
		.xen = { .sources = XEN_SOURCE_VCPU, .guest_memory = true, .is_trial = true },
	};
	CLEANUP(trial_deinit) struct trial vcpu = { 0 };
	struct xenoprof_offer offer;

	/* It is only asked: even a short session can panic Xen. */
	AUTO_ERROR struct error *absence = xen_ask_xenoprof(&offer);

	verdict_of(
		absence, "xenoprof source",
		"Xen offers it (not tried); for Xen's own functions, give --xen-source=xenoprof");
	TRY(run_trial(NULL, all_guests, &vcpu));
	verdict_of(vcpu.failure, "vcpu source", "guests can be sampled");
	vec_each(guest, &vcpu.domains)
		if (guest->title[0])
			describe_guest(guest);
	return NULL;
}

static struct error *examine(void)
{
	const struct recorder_options with_stacks = { .stacks = true,
						      .stack_bytes = MAX_STACK_BYTES };
	struct this_machine machine;
	char xen[200];

	this_machine_init(&machine, "");
	printf("xprof %s on Linux %s, %s\n\n", XPROF_VERSION, machine.def.kernel_release,
	       machine.def.cpu_model);
	TRY(check_sampling("cpu-clock:u", with_stacks, "own programs",
			   "can be sampled, with stacks"));
	TRY(check_kernel());
	TRY(check_sampling("cpu-clock:u", (struct recorder_options){ .whole_host = true },
			   "whole host", "can be sampled"));
	TRY(check_sampling("instructions:u", (struct recorder_options){ 0 }, "PMU",
			   "hardware events can be sampled"));
	check_names(FAMILY_VENDOR, "vendor events");
	check_names(FAMILY_TRACEPOINT, "tracepoints");

	snprintf(xen, sizeof(xen), "%s: %s", machine.def.xen_version,
		 xen_is_dom0() ? "this is dom0"
			       : "this is a guest, or this xprof was built without Xen");
	verdict(xen_is_dom0(), "Xen",
		*machine.def.xen_version ? xen : "this machine does not run on Xen");
	return xen_is_dom0() ? check_xen() : NULL;
}

int doctor_main(int argc, char **argv)
{
	static const struct option long_options[] = {
		{ "self-test", no_argument, NULL, 's' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	bool tests_itself = false;

	for (int option; (option = getopt_long(argc, argv, ":h", long_options, NULL)) != -1;) {
		if (option == 'h')
			return fputs(help, stdout) < 0;
		if (option != 's')
			return fail(bad_option(option, argv), EXIT_USAGE);
		tests_itself = true;
	}
	if (optind < argc)
		return fail(error_new("unexpected argument '%s'; see xprof doctor --help",
				      argv[optind]),
			    EXIT_USAGE);
	if (tests_itself)
		return self_test_run();

	struct error *error = examine();

	return error ? fail(error, EXIT_FAILURE) : EXIT_SUCCESS;
}
