/* Opens Xen for a recording, and chooses its sources. */
#include "session.h"

#include <elf.h>

#include <xprof/arch/arch.h>

#include "xenoprof/counters.h"
#include "xenoprof/offer.h"

DEFINE_CLEANUP(xen)

static void announce_hypervisor(const struct xen_handles *handles, struct feed *feed)
{
	struct hypervisor_message hypervisor = { 0 };

	if (handles->call)
		hypervisor_build_id(handles, &hypervisor.build_id);
	feed_send(feed, MESSAGE_HYPERVISOR, &hypervisor, sizeof(hypervisor));
}

void xen_announce(struct feed *feed)
{
	CLEANUP(xen_handles_deinit) struct xen_handles handles = { 0 };

	if (!xen_is_dom0())
		return;
	error_destroy(xen_handles_init(&handles));
	announce_hypervisor(&handles, feed);
}

struct error *xen_open(const struct xen_options *options, struct feed *feed, struct xen **out)
{
	CLEANUP(xen_destroyp) struct xen *xen = calloc(1, sizeof(*xen));

	TRY_ALLOC(xen);
	xen->options = options;
	xen->feed = feed;
	pthread_mutex_init(&xen->lock, NULL);
	host_budget_init(&xen->budget, feed, true);

	/* Handles must not cross a fork. This first opening is for its explanation of a failure. */
	TRY(xen_handles_init(&xen->handles));
	xen_handles_deinit(&xen->handles);
	TRY(guard_init(&xen->guard, options->guest_memory && options->stacks));
	feed_add_own_process(feed, xen->guard.guardian);
	TRY(xen_handles_init(&xen->handles));

	announce_hypervisor(&xen->handles, feed);
	*out = TAKE(xen);
	return NULL;
}

void xen_destroy(struct xen *xen)
{
	if (!xen)
		return;
	xen_handles_deinit(&xen->handles);
	guard_deinit(&xen->guard);
	watch_deinit(&xen->watch);
	vec_each(guest, &xen->guests)
		free(*guest);
	vec_deinit(&xen->guests);
	vec_deinit(&xen->listeners);
	free(xen);
}

/* Why xenoprof would serve this run badly even where it works; or NULL. */
static const char *why_xenoprof_is_unsuitable(const struct xen *xen)
{
	if (host_arch->elf_machine == EM_AARCH64)
		return "Xen has no xenoprof on Arm";
	if (xen->options->stacks)
		return "xenoprof gives no stacks";
	if (xen->options->rotates)
		return "xenoprof is not for recordings that rotate";
	if (xen->watch.selection.all || watch_is_waiting(&xen->watch))
		return "xenoprof needs a fixed list of guests";
	vec_each(guest, &xen->guests)
		if (xenoprof_addresses_are_stale((*guest)->is_hvm))
			return "on AMD, xenoprof gives wrong addresses for HVM and PVH guests";
	return NULL;
}

static struct error *add_vcpu(struct xen *xen, bool takes_samples, source_vec *sources)
{
	struct source *source;

	TRY(vcpu_source_create(xen, takes_samples, &source));
	return source_vec_adopt(sources, source);
}

static void tell_of_xenoprof(const struct xen *xen)
{
	struct xenoprof_offer offer;

	if (xen->options->rotates || (xen->watch.selection.all && !xen->guests.len))
		return;

	AUTO_ERROR struct error *absence = xenoprof_check_idle_host(&xen->handles, &offer);

	if (!absence)
		feed_inform(xen->feed, "for Xen's own functions, add --xen-source=xenoprof,vcpu");
}

/* xenoprof can panic Xen, so it runs only for someone who asks for what nothing else gives. */
static bool needs_xenoprof(const struct xen_options *options)
{
	return options->events.len || options->images->xen || options->prefers_xenoprof;
}

static struct error *choose_source(struct xen *xen, source_vec *sources, bool *takes_events)
{
	const char *unsuitable = why_xenoprof_is_unsuitable(xen);
	AUTO_ERROR struct error *unavailable = NULL;
	struct source *source;

	if (!needs_xenoprof(xen->options)) {
		tell_of_xenoprof(xen);
		return add_vcpu(xen, true, sources);
	}
	if (!unsuitable) {
		unavailable = xenoprof_source_create(xen, &source);
		if (!unavailable) {
			*takes_events = true;
			TRY(source_vec_adopt(sources, source));
			return add_vcpu(xen, false, sources);
		}
		if (error_is(unavailable, ERROR_BAD_COUNTER_SETTING))
			return TAKE(unavailable);
		unsuitable = unavailable->message;
	}
	feed_inform(xen->feed, "using the vcpu source: %s", unsuitable);
	return add_vcpu(xen, true, sources);
}

static struct error *add_samplers(struct xen *xen, source_vec *sources, bool *takes_events)
{
	unsigned int wanted = xen->options->sources;

	*takes_events = wanted & XEN_SOURCE_XENOPROF;
	if (!wanted)
		return choose_source(xen, sources, takes_events);
	if (wanted & XEN_SOURCE_XENOPROF) {
		struct source *source;
		struct error *error = xenoprof_source_create(xen, &source);

		if (error && !error_is(error, ERROR_BAD_COUNTER_SETTING))
			return error_advise(error, "use --xen-source=vcpu");
		TRY(error);
		TRY(source_vec_adopt(sources, source));
	}
	return add_vcpu(xen, wanted & XEN_SOURCE_VCPU, sources);
}

static struct error *add_trace(struct xen *xen, source_vec *sources)
{
	struct xen_sysctl_tbuf_op query = { .cmd = XEN_SYSCTL_TBUFOP_get_info };
	struct source *source;

	if (!trace_control(&xen->handles, &query) && (errno == ENOSYS || errno == EOPNOTSUPP)) {
		feed_note(xen->feed, NOTE(NOTE_TRACE_ABSENT));
		return NULL;
	}

	AUTO_ERROR struct error *error = trace_source_create(xen, &source);

	if (error_is(error, ERROR_TRACE_IN_USE)) {
		feed_note(xen->feed, NOTE(NOTE_TRACE_IN_USE));
		return NULL;
	}
	if (error)
		return error_advise(TAKE(error), "leave out --xen-trace");
	if (host_arch->elf_machine == EM_AARCH64)
		feed_note(xen->feed, NOTE(NOTE_TRACE_ON_ARM));
	xen->times_are_traced = true;
	return source_vec_adopt(sources, source);
}

struct error *xen_add_sources(struct xen *xen, source_vec *sources, bool *takes_events)
{
	struct source *watch;

	TRY(add_samplers(xen, sources, takes_events));
	if (!xen->watch.listed_at)
		return NULL;
	if (xen->options->trace)
		TRY(add_trace(xen, sources));
	if (xen->options->off_cpu) {
		struct source *threads;

		TRY(threads_source_create(xen, &threads));
		TRY(source_vec_adopt(sources, threads));
	}
	TRY(watch_source_create(xen, &watch));
	return source_vec_adopt(sources, watch);
}
