/* Stands in for the rest of this folder in a build without Xen's libraries. */
#include <xprof/xen/xen.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

static struct error *absent(void)
{
	return error_new("this xprof was built without Xen; install libxen-dev, and build with "
			 "-DXPROF_XEN=ON");
}

const char *xen_known_releases(void)
{
	return NULL;
}

bool xen_is_dom0(void)
{
	return false;
}

struct error *xen_recover(size_t *recorders)
{
	*recorders = 0;
	return NULL;
}

void xen_announce(struct feed *feed)
{
}

uint32_t xen_count_cpus(void)
{
	return 0;
}

struct error *xen_add_dom0_clock(struct feed *feed, struct xen *xen, source_vec *sources)
{
	return NULL;
}

struct error *xen_add_backends(struct feed *feed, source_vec *sources)
{
	return NULL;
}

struct error *xen_open(const struct xen_options *options, struct feed *feed, struct xen **out)
{
	return absent();
}

void xen_destroy(struct xen *xen)
{
}

struct error *xen_choose_guests(struct xen *xen, const char *list, struct guest_hooks hooks,
				size_t *positions)
{
	return absent();
}

bool xen_may_follow(const struct xen *xen, const char *word)
{
	return false;
}

struct error *xen_add_sources(struct xen *xen, source_vec *sources, bool *takes_events)
{
	return absent();
}

struct error *xen_times_create(struct xen_times **out)
{
	return absent();
}

void xen_times_destroy(struct xen_times *times)
{
}

struct error *xen_times_look(struct xen_times *times)
{
	return absent();
}

struct error *xen_times_read(struct xen_times *times, domain_time_vec *out)
{
	return absent();
}

struct error *xen_ask_xenoprof(struct xenoprof_offer *offer)
{
	return absent();
}

bool xenoprof_takes(const struct xenoprof_offer *offer, const struct event *event)
{
	return false;
}

struct error *xen_serve_guest(void *context, const struct request *request,
			      struct guest_window *window, int *fd)
{
	return absent();
}

/* NOLINTEND(misc-unused-parameters) */
