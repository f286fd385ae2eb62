/* xprof doctor: makes short recordings, so that what it says works is what has just worked. */
#include "cmd.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include <xprof/base/io.h>
#include <xprof/collector/events.h>
#include <xprof/collector/machine.h>
#include <xprof/stream/reader.h>
#include <xprof/stream/reason_text.h>
#include <xprof/xen/xen.h>

#include "record/options.h"
#include "scratch.h"

#define MAX_TRIAL_WORDS 16

static const char help[] =
	"Usage: xprof doctor\n"
	"\n"
	"Say what xprof can do on this host, and how to get the rest: privileges, the PMU,\n"
	"kernel symbols, Xen's sources, and what can be seen of each guest. It makes a few\n"
	"short recordings. It changes nothing in Xen, and pauses no guest.\n"
	"\n"
	"  -h, --help   show this\n";

/* What one trial saw of a domain. */
struct seen {
	char title[300];
	char unnamed[400]; /* why kernel samples lacked names */
	uint64_t samples, kernel, named, with_task, whole;
};

struct trial {
	bool worked;
	struct buffer said;
	VEC(struct seen) domains; /* by id in the recording */
};

static void trial_deinit(struct trial *trial)
{
	buffer_deinit(&trial->said);
	vec_deinit(&trial->domains);
}

static void tally(const struct part *part, const struct sample *sample, struct trial *trial)
{
	const struct context_def *context = &part->contexts.data[sample->context];
	const struct frame_def *frame = &part->frames.data[part->stacks.data[sample->stack].frame];
	const struct image_def *image = &part->images.data[frame->image];
	struct seen *seen = &trial->domains.data[context->domain];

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

static struct error *read_trial(const char *path, struct trial *trial)
{
	CLEANUP(reader_destroyp) struct reader *reader = NULL;
	const struct batch *batch;
	struct part *part;

	TRY(reader_open(path, &reader));
	TRY(reader_next_part(reader, &part));
	TRY_ALLOC(vec_resize(&trial->domains, part->domains.len));
	for (size_t id = 1; id < part->domains.len; id++)
		if (part->domains.data[id].name && part->domains.data[id].kind != DOMAIN_HOST)
			snprintf(trial->domains.data[id].title,
				 sizeof(trial->domains.data[id].title), "domain %u (%s)",
				 part->domains.data[id].domid, part->domains.data[id].name);
	for (;;) {
		TRY(reader_next_batch(reader, &batch));
		if (!batch)
			return NULL;
		vec_each(sample, &batch->samples)
			tally(part, sample, trial);
	}
}

static int record_trial(int count, char **words)
{
	CLEANUP(record_options_deinit) struct record_options options = { 0 };
	struct error *error = privileges_limit_granted(PRIVILEGES_TO_SAMPLE | PRIVILEGES_TO_READ)
				      ?: record_options_parse(count, words, &options);

	options.xen.is_trial = true;
	return error ? fail(error, EXIT_FAILURE) : record_run(&options);
}

/* The command keeps a CPU busy, in the kernel for the most part. */
static struct error *run_trial(const struct scratch *scratch, const char *options,
			       struct trial *trial)
{
	AUTO_BUFFER struct buffer line = { 0 };
	AUTO_BUFFER struct buffer path = { 0 };
	AUTO_CLOSE int said =
		openat(scratch->fd, "said", O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	char *words[MAX_TRIAL_WORDS + 1] = { NULL };
	int count = 0, status = -1;

	buffer_printf(&path, "%s/trial", scratch->path);
	buffer_printf(&line, "record -o trial %s -- dd if=/dev/urandom of=/dev/null", options);
	buffer_string(&line);
	TRY_ALLOC(!line.failed);
	for (char *rest = (char *)line.data; rest && count < MAX_TRIAL_WORDS;)
		words[count++] = strsep(&rest, " ");
	fflush(stdout);

	pid_t child = said < 0 ? -1 : fork();

	if (child == 0) {
		optind = 0;
		_exit(fchdir(scratch->fd) < 0 || dup2(said, STDERR_FILENO) < 0 ||
		      record_trial(count, words));
	}
	if (child < 0 || waitpid(child, &status, 0) < 0 || lseek(said, 0, SEEK_SET) < 0)
		return error_system(errno, "cannot make a trial recording");
	TRY(read_to_end(said, 1 << 20, &trial->said));
	trial->worked = status == 0;
	return trial->worked ? read_trial(buffer_string(&path), trial) : NULL;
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

/* The recorder's last line. */
static const char *explanation(struct trial *trial)
{
	const char *all = buffer_string(&trial->said);
	const char *at = all + trial->said.len - (trial->said.len > 0);

	while (at > all && at[-1] != '\n')
		at--;
	return strncmp(at, "xprof: ", strlen("xprof: ")) == 0 ? at + strlen("xprof: ") : at;
}

static struct error *check_simply(const struct scratch *scratch, const char *options,
				  const char *subject, const char *use)
{
	CLEANUP(trial_deinit) struct trial trial = { 0 };

	TRY(run_trial(scratch, options, &trial));
	verdict(trial.worked, subject, trial.worked ? use : explanation(&trial));
	return NULL;
}

static struct error *check_kernel(const struct scratch *scratch)
{
	CLEANUP(trial_deinit) struct trial trial = { 0 };

	TRY(run_trial(scratch, "-e cpu-clock:k --duration 100ms", &trial));
	verdict(trial.worked, "kernel", trial.worked ? "can be sampled" : explanation(&trial));
	if (!trial.worked)
		return NULL;

	const struct seen *host = &trial.domains.data[HOST_DOMAIN];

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

static void describe_guest(const struct seen *guest)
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

static struct error *check_xen(const struct scratch *scratch)
{
	CLEANUP(trial_deinit) struct trial vcpu = { 0 };
	struct xenoprof_offer offer;

	/* It is only asked: even a short session can panic Xen. */
	AUTO_ERROR struct error *absence = xen_ask_xenoprof(&offer);

	verdict(!absence, "xenoprof source",
		absence ? absence->message
			: "Xen offers it (not tried); for Xen's own functions, give "
			  "--xen-source=xenoprof");

	TRY(run_trial(scratch,
		      "--passive-domains=all --xen-source=vcpu --call-graph=fp -F 9 --duration 2s",
		      &vcpu));
	verdict(vcpu.worked, "vcpu source",
		vcpu.worked ? "guests can be sampled" : explanation(&vcpu));
	vec_each(guest, &vcpu.domains)
		if (guest->title[0])
			describe_guest(guest);
	return NULL;
}

static struct error *examine(void)
{
	CLEANUP(scratch_deinit) struct scratch scratch = { 0 };
	struct this_machine machine;
	char xen[200];

	TRY(scratch_init(&scratch));
	this_machine_init(&machine, "");
	printf("xprof %s on Linux %s, %s\n\n", XPROF_VERSION, machine.def.kernel_release,
	       machine.def.cpu_model);
	TRY(check_simply(&scratch, "-e cpu-clock:u -g --duration 1ms", "own programs",
			 "can be sampled, with stacks"));
	TRY(check_kernel(&scratch));
	TRY(check_simply(&scratch, "-a -e cpu-clock:u --duration 1ms", "whole host",
			 "can be sampled"));
	TRY(check_simply(&scratch, "-e instructions:u --duration 1ms", "PMU",
			 "hardware events can be sampled"));
	check_names(FAMILY_VENDOR, "vendor events");
	check_names(FAMILY_TRACEPOINT, "tracepoints");

	snprintf(xen, sizeof(xen), "%s: %s", machine.def.xen_version,
		 xen_is_dom0() ? "this is dom0"
			       : "this is a guest, or this xprof was built without Xen");
	verdict(xen_is_dom0(), "Xen",
		*machine.def.xen_version ? xen : "this machine does not run on Xen");
	return xen_is_dom0() ? check_xen(&scratch) : NULL;
}

int doctor_main(int argc, char **argv)
{
	if (argc > 1 && (strcmp(argv[1], "-h") == 0 || strcmp(argv[1], "--help") == 0))
		return fputs(help, stdout) < 0;
	if (argc > 1)
		return fail(error_new("unexpected argument '%s'; see xprof doctor --help", argv[1]),
			    EXIT_USAGE);

	struct error *error = examine();

	return error ? fail(error, EXIT_FAILURE) : EXIT_SUCCESS;
}
