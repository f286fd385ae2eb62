/* Picks a remedy by a reason's code. Where nothing that a user can do would help, there is none. */
#include "remedies.h"

#include <string.h>
#include <sys/utsname.h>

#include <xprof/stream/command_line.h>
#include <xprof/stream/reason_text.h>
#include <xprof/stream/request.h>

#include "runtime_advice.h"

/* The most that perf_events copies of a stack. */
#define LARGEST_COPY_BYTES 65528

static const struct machine_def *machine_of(const struct profile *profile,
					    const struct profile_image *image)
{
	return &BY_ID(profile->recordings, image->recording)->machine;
}

static bool is_imported(const struct profile *profile, const struct profile_image *image)
{
	return machine_of(profile, image)->flags & MACHINE_IMPORTED;
}

static bool is_of_guest(const struct profile *profile, const struct profile_image *image)
{
	return profile_domain(profile, image->domain)->is_guest;
}

/* NULL if none was given to the report. */
static const char *root_of(const struct profile *profile, const struct profile_image *image)
{
	const struct domain *domain = profile_domain(profile, image->domain);
	struct symbolizer *symbolizer = profile->request->symbolizer;

	return symbolizer ? image_options_find_root(symbolizer_options(symbolizer), domain->domid,
						    domain->name, domain->uuid)
			  : NULL;
}

/* Elsewhere, what happens to be installed must not make one recording's reports differ. */
static bool is_this_host(const struct machine_def *machine)
{
	struct utsname names;

	return uname(&names) == 0 && strcmp(names.nodename, machine->host) == 0;
}

static bool is_program(const struct profile_image *image)
{
	return image->layer == LAYER_USER && *image->path == '/';
}

static bool has_build_id(const struct profile_image *image)
{
	return strcmp(image->build_id, "none") != 0;
}

static void append_package(const struct profile *profile, const struct profile_image *image,
			   struct buffer *line)
{
	const struct machine_def *machine = machine_of(profile, image);
	AUTO_BUFFER struct buffer package = { 0 };

	if (image->layer == LAYER_XEN)
		buffer_printf(line, "install Xen's debug package, or ");
	else if (is_of_guest(profile, image))
		return;
	else if (image->layer != LAYER_USER)
		buffer_printf(line, "install linux-image-%s-dbg or kernel-debuginfo, or ",
			      machine->kernel_release);
	else if (is_this_host(machine) &&
		 find_debug_package(image->path, image->build_id, &package))
		buffer_printf(line, "install %s, or ", buffer_string(&package));
}

/* Where a file of the image's build is to be had. Without a build id, none could be trusted. */
static void append_sources(const struct profile *profile, const struct profile_image *image,
			   const char *what, struct buffer *line)
{
	const struct symbolizer *symbolizer = profile->request->symbolizer;
	const char *servers = getenv("DEBUGINFOD_URLS");

	if (image->layer == LAYER_USER && !is_program(image))
		return;
	if (!has_build_id(image)) {
		buffer_printf(
			line,
			"; no build id was recorded by which to check another file, so record "
			"again with %s in place",
			what);
		return;
	}
	buffer_printf(line, "; ");
	append_package(profile, image, line);
	if (symbolizer && symbolizer_options(symbolizer)->search_folders.len)
		buffer_printf(line, "add %s (build id %s), which was not found under --image-path",
			      what, image->build_id);
	else
		buffer_printf(line,
			      "give report a folder that has %s (build id %s) with --image-path",
			      what, image->build_id);
	if (!servers || !*servers)
		buffer_printf(line, ", or set DEBUGINFOD_URLS");
}

static void append_guest_file_remedy(const struct profile *profile,
				     const struct profile_image *image, struct buffer *line)
{
	const char *root = root_of(profile, image);

	if (!root)
		buffer_printf(line, "; give the guest's files with --guest-root=DOMAIN:DIR");
	else if (has_build_id(image))
		buffer_printf(
			line,
			", and %s has no copy of build id %s with symbols; put one at %s there",
			root, image->build_id, image->path);
	else
		buffer_printf(line,
			      ", and has no build id by which to check the copy in %s; record "
			      "again with that root, so that it is checked in the guest's memory",
			      root);
}

static bool has_source(const struct profile *profile, const char *name)
{
	vec_each(table, &profile->tables)
		if (table_has_source(table, name))
			return true;
	return false;
}

/* Those that are the same for every recording. */
static const char *plain_remedy(uint32_t code)
{
	switch (code) {
	case UNNAMED_NO_TASK:
		return "perf's table has the host's programs";
	case UNNAMED_OUTSIDE_NAMESPACE:
		return "record from outside the container";
	case UNNAMED_JIT_MAP_UNUSABLE:
	case UNNAMED_JIT_DUMP_UNUSABLE:
		return "have the program write a new one";
	case UNNAMED_JIT_MAP_AMBIGUOUS:
		return "have the program write a jitdump";
	case UNNAMED_JIT_NO_CLOCK:
		return "have the program write a jitdump, and run perf record with -k mono";
	case UNNAMED_JIT_OTHER_BOOT:
		return "import it there";
	case UNNAMED_KERNEL_HIDDEN:
	case UNNAMED_KERNEL_NOT_RECORDED:
		return "record as root, with the sysctl kernel.kptr_restrict at 0 or 1";
	case UNNAMED_BPF_UNLISTED:
		return "set the sysctl net.core.bpf_jit_kallsyms";
	case UNNAMED_XENSYMS_UNREADABLE:
		return "give xen-syms with --xen";
	case UNNAMED_GUEST_NO_IMAGE:
	case UNNAMED_GUEST_IMAGE_UNUSABLE:
		return "give the guest's kernel with --passive-images, to record or to report";
	case UNNAMED_GUEST_NOT_IN_ROOT:
		return "put a copy of the guest's file there";
	case NO_LINE_DWZ_NOT_FOUND:
		return "give its folder with --image-path";
	case NO_LINE_NEEDS_BINARY:
		return "give the binary too, with --image-path";
	case NO_LINE_FOLDED:
		return "link it without --icf";
	case NO_LINE_SPLIT_DWARF:
		return "put PROGRAM.dwp beside the program, or give its folder with --image-path";
	default:
		return NULL;
	}
}

void explain_reason(const struct profile *profile, const struct profile_image *image,
		    const struct reason *reason, struct buffer *line)
{
	struct reason cause = *reason;

	/* A name in brackets is no file's, and the warning has given it already. */
	if (cause.code == UNNAMED_FILE_UNUSABLE && !*cause.path &&
	    (*image->name != '[' || !*cause.detail))
		cause.path = *image->path ? image->path : image->name;
	reason_cause(&cause, line);
	switch (reason->code) {
	case REASON_CAUSE:
		if (is_program(image) && is_of_guest(profile, image))
			append_guest_file_remedy(profile, image, line);
		else if (is_program(image))
			append_sources(profile, image, "the file", line);
		break;
	case UNNAMED_FILE_UNUSABLE:
		append_sources(profile, image, "the file", line);
		break;
	case UNNAMED_STRIPPED:
		append_sources(profile, image,
			       has_build_id(image) ? "its debug file" : "its symbol table", line);
		break;
	case UNNAMED_VDSO:
		if (!is_of_guest(profile, image))
			buffer_printf(line, "; install the kernel's debug package");
		break;
	case UNNAMED_OTHER_KERNEL:
		append_sources(profile, image, "its vmlinux", line);
		break;
	case UNNAMED_MODULE_UNLISTED:
	case UNNAMED_MODULE_UNLOADED:
		append_sources(profile, image, "the module's file", line);
		break;
	case UNNAMED_VPMU_GUEST:
	case UNNAMED_GUEST_AMD_XENOPROF:
		buffer_printf(line, "; %s",
			      has_source(profile, "vcpu")
				      ? "the table from the vcpu source has the guests"
			      : reason->code == UNNAMED_VPMU_GUEST ? "use --passive-domains"
								   : "use --xen-source=vcpu");
		break;
	case UNNAMED_GUEST_NOT_LINUX:
		if (reason->number)
			buffer_printf(line, "; if its kernel is an ELF file, as a BSD's is, give "
					    "that with --passive-images");
		break;
	case UNNAMED_GUEST_NO_ROOT:
	case UNNAMED_GUEST_NOT_RESIDENT:
		append_guest_file_remedy(profile, image, line);
		break;
	case UNNAMED_JIT_UNLISTED:
		buffer_printf(line, "; ");
		append_jit_options(image, line);
		if (BY_ID(profile->recordings, image->recording)->folder)
			buffer_printf(
				line,
				", but one that is written at exit names only the last segment");
		break;
	case NO_LINE_BUILD_NOT_FOUND:
		if (is_program(image) && is_of_guest(profile, image) && has_build_id(image) &&
		    !root_of(profile, image))
			buffer_printf(line,
				      "; report reads a guest's files from its own --guest-root");
		/* fall through */
	case NO_LINE_NO_DEBUG_INFO:
	case NO_LINE_DWARF_UNUSABLE:
		append_sources(profile, image, "its debug information", line);
		break;
	case NO_LINE_NOT_COVERED:
		if (is_program(image) && !(image->flags & IMAGE_IS_GO))
			buffer_printf(line, "; build all of it with -g");
		break;
	default:
		if (plain_remedy(reason->code))
			buffer_printf(line, "; %s", plain_remedy(reason->code));
	}
}

/* Whether a C compiler's options could change the image. */
static bool takes_compiler_flags(const struct profile_image *image)
{
	return *image->path && *image->name != '[' && !(image->flags & IMAGE_IS_GO);
}

static void explain_largest_copy(const struct profile *profile, const struct profile_image *image,
				 struct buffer *line)
{
	buffer_printf(line, ", the most that %s allows",
		      is_imported(profile, image) ? "perf" : "--stack-size");
	if (image->flags & IMAGE_IS_GO && is_imported(profile, image))
		buffer_printf(line, "; Go keeps frame pointers, so record with --call-graph=fp");
	else if (takes_compiler_flags(image))
		buffer_printf(line, "; %s be built with -fno-omit-frame-pointer",
			      is_imported(profile, image)
				      ? "record with --call-graph=fp, for which it must"
				      : "to be followed further, it must");
}

static void explain_end_of_copy(const struct profile *profile, const struct profile_image *image,
				const struct stream *stream, struct buffer *line)
{
	if (!stream->stack_bytes)
		buffer_printf(line, "the stack is deeper than what was copied of it");
	else
		buffer_printf(line, "the stack is deeper than the %u KiB that were copied",
			      (stream->stack_bytes + 512) / 1024);
	if (is_of_guest(profile, image))
		return;
	if (stream->stack_bytes < LARGEST_COPY_BYTES && is_imported(profile, image))
		buffer_printf(line, "; give perf record --call-graph=dwarf,%u", LARGEST_COPY_BYTES);
	else if (stream->stack_bytes < LARGEST_COPY_BYTES)
		buffer_printf(line, "; raise --stack-size, to at most 64K");
	else
		explain_largest_copy(profile, image, line);
}

static void explain_frame_pointer(const struct profile *profile, const struct profile_image *image,
				  const struct stream *stream, struct buffer *line)
{
	const char *separator = "; ";

	buffer_printf(line, "the chain of frame pointers broke there");
	if (stream->flags & SOURCE_FRAME_POINTERS && image->layer == LAYER_USER &&
	    !is_of_guest(profile, image)) {
		buffer_printf(line, is_imported(profile, image)
					    ? "; give perf record --call-graph=dwarf"
					    : "; use -g instead of --call-graph=fp");
		separator = ", or ";
	}
	if (image->flags & IMAGE_MAY_SKIP_CALLERS)
		buffer_printf(line, "%srun java with " JVM_FRAME_POINTERS, separator);
	else if (takes_compiler_flags(image))
		buffer_printf(line, "%sbuild it with -fno-omit-frame-pointer", separator);
}

/* xprof 0.1.0 recorded how stacks were taken only in its command line. */
static bool asked_for_frame_pointers(const struct profile *profile,
				     const struct profile_image *image)
{
	AUTO_BUFFER struct buffer options = { 0 };

	command_line_redact(machine_of(profile, image)->command, &options);

	const char *command = buffer_string(&options);

	return strncmp(command, "xprof ", strlen("xprof ")) == 0 &&
	       (strstr(command, " --call-graph=fp") || strstr(command, " --call-graph fp"));
}

void explain_cut(const struct profile *profile, const struct profile_image *image,
		 const struct stream *stream, uint32_t cut, struct buffer *line)
{
	/* NOLINTBEGIN(bugprone-suspicious-missing-comma): each has its index */
	static const char *const plain[] = {
		[CUT_UNWIND_FAILED] = "its unwind tables led to no caller",
		[CUT_KERNEL_DEPTH] =
			"the kernel gave no more frames; raise kernel.perf_event_max_stack",
		[CUT_OWN_DEPTH] = "the stack has more frames than xprof follows",
		[CUT_NO_MAPPING] = "no code was known where the stack led",
		[CUT_FILE_UNUSABLE] = "its file, which has the unwind tables, could not be read; "
				      "record again with the file in place",
		[CUT_GUEST_NOT_IN_ROOT] =
			"the root that was given for the guest has no usable copy of "
			"its file; put one there, and record again",
		[CUT_GUEST_NOT_RESIDENT] =
			"that part of its unwind tables could not be read from the guest's "
			"memory; read the file once in the guest, or record with "
			"--guest-root=DOMAIN:DIR",
		[CUT_GUEST_MEMORY] = "the guest's stack could not be read",
		[CUT_GUEST_KERNEL] = "xprof has no way to walk the stacks of that guest's kernel",
		[CUT_GUEST_NOT_PAUSED] = "the guest was not paused, as its clock would lose time",
		[CUT_IN_TRANSITION] = "they were taken during an exec, a switch of tasks, or the "
				      "kernel's entry or exit",
		[CUT_FRAMES_SKIPPED] = "frame pointers led on where tables could not, past code "
				       "that keeps none, as Go's runtime did before 1.21",
		[CUT_JVM_FRAMES_SKIPPED] =
			"compiled Java code hides its callers; run java with " JVM_FRAME_POINTERS,
		[CUT_HYPERCALL_PAGE] = "that kernel cannot tell who called its hypercall page; one "
				       "with the fix for XSA-466 can",
		[CUT_STACK_NOT_COPIED] =
			"the kernel could not copy the rest of the stack, as when a "
			"page of it is not in memory",
	};
	/* NOLINTEND(bugprone-suspicious-missing-comma) */

	switch (cut) {
	case CUT_UNEXPLAINED:
		buffer_printf(line,
			      "the outer callers are missing, and the recording does not say why");
		if (image->layer == LAYER_USER && !is_of_guest(profile, image) &&
		    asked_for_frame_pointers(profile, image))
			buffer_printf(line, "; use -g instead of --call-graph=fp");
		break;
	case CUT_END_OF_COPY:
		explain_end_of_copy(profile, image, stream, line);
		break;
	case CUT_FRAME_POINTER:
		explain_frame_pointer(profile, image, stream, line);
		break;
	case CUT_NO_UNWIND_TABLE:
		buffer_printf(line, "no unwind table covers that code");
		if (image->flags & IMAGE_MAY_SKIP_CALLERS)
			buffer_printf(line, "; run java with " JVM_FRAME_POINTERS);
		else if (image->flags & IMAGE_IS_GO && !is_of_guest(profile, image))
			buffer_printf(line,
				      "; Go keeps frame pointers, so record with --call-graph=fp");
		else if (takes_compiler_flags(image) && image->layer == LAYER_USER)
			buffer_printf(line, "; build it with -fasynchronous-unwind-tables");
		break;
	case CUT_GUEST_NO_ROOT:
		buffer_printf(
			line, "a guest's program is unwound while it is recorded, by its files; %s",
			root_of(profile, image) ? "record again with the root that this report has"
						: "record with --guest-root=DOMAIN:DIR");
		break;
	default:
		buffer_printf(line, "%s",
			      cut < ARRAY_LEN(plain) && plain[cut]
				      ? plain[cut]
				      : "the reason takes a newer xprof to explain");
	}
}

void explain_unsampled(const struct stream *stream, uint32_t reason, struct buffer *line)
{
	static const char *const causes[UNSAMPLED_REASON_COUNT] = {
		[UNSAMPLED_UNEXPLAINED] = "the recording does not say why",
		[UNSAMPLED_BURSTS] = "it ran in bursts between samples; raise --guest-freq",
		[UNSAMPLED_PAUSE_BUDGET] = "the rate was held down to keep its pauses short",
		[UNSAMPLED_HOST_BUDGET] =
			"the rate was held down to keep polling under 5% of a dom0 "
			"CPU; profile fewer guests, or give --guest-freq",
		[UNSAMPLED_SLOW_POLLS] = "dom0 could not poll at the rate that was asked for; give "
					 "dom0 more CPU time, or profile fewer guests",
		[UNSAMPLED_NOT_WATCHED] = "it ran before xprof noticed it, or after the last poll",
		[UNSAMPLED_WAITS] = "no stack was taken of those waits, which were among very "
				    "many, or began before the recording",
		[UNSAMPLED_HOST_TIMER] = "Xen counted it as running, and its timer took no sample",
		[UNSAMPLED_SHORT_TASKS] = "tasks ended before their next sample was due",
		[UNSAMPLED_SHORT_TASKS_OR_KERNEL] =
			"tasks ended before their next sample was due, or ran in the kernel, which "
			"this user may not sample; record as root",
	};

	if (reason == UNSAMPLED_WAITS && stream->flags & SOURCE_SEES_GUESTS) {
		buffer_printf(line, "those threads woke, or ended, before their stacks were read");
		return;
	}
	buffer_printf(line, "%s",
		      reason < ARRAY_LEN(causes) && causes[reason]
			      ? causes[reason]
			      : "the reason takes a newer xprof to explain");
	if (reason == UNSAMPLED_PAUSE_BUDGET && stream->flags & SOURCE_HAS_STACKS)
		buffer_printf(line, "; record without stacks, which need the pauses");
	if (reason == UNSAMPLED_SHORT_TASKS)
		buffer_printf(line, "; record with -a, as root, or with %s",
			      rate_remedy(stream, true));
}

const char *rate_remedy(const struct stream *stream, bool more_often)
{
	if (strcmp(stream->source, "vcpu") == 0)
		return more_often ? "a higher --guest-freq" : "a lower --guest-freq";

	/* A clock has a period also where the user gave a frequency. */
	if (stream->flags & SOURCE_FIXED_PERIOD || (stream->period && !stream->counts_time))
		return more_often ? "a lower count (-c, or the event's own)"
				  : "a higher count (-c, or the event's own)";
	return more_often ? "a higher -F" : "a lower -F";
}

const char *stacks_remedy(const struct profile *profile, const struct table *table)
{
	bool were_asked_for = false;

	vec_each(other, &profile->tables)
		were_asked_for |= other->has_stacks;
	if (table_has_source(table, "xenoprof"))
		return were_asked_for
			       ? "xenoprof takes none, so choose another table with --event"
			       : "xenoprof takes none, so record with --xen-source=vcpu and -g";
	return were_asked_for ? "choose a table that has them with --event" : "record with -g";
}
