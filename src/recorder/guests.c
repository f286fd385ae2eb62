/* Opens Xen for a recording, and joins the guests to their images, and both to the broker. */
#include <xprof/base/io.h>

#include "state.h"

static struct error *offer_image(void *context, const struct xen_guest *guest, const char **given)
{
	struct recorder *recorder = context;
	const struct image_options *images = &recorder->options->images;
	size_t image;

	TRY(image_options_find_guest(images, guest->position, guest->domid, guest->name,
				     guest->uuid, &image));
	*given = image < images->guests.len ? images->guests.data[image].path : NULL;
	return broker_allow(recorder->broker, *given ? *given : guest->booted_from);
}

static void withdraw_image(void *context, const char *path)
{
	const struct recorder *recorder = context;

	broker_disallow(recorder->broker, path);
}

static struct error *check_domain(const struct xen *xen, const struct guest_image_option *option)
{
	if (option->domain && !xen_may_follow(xen, option->domain))
		return error_new(
			"%s is given for domain %s, which is not being profiled; add it to "
			"--passive-domains",
			option->path, option->domain);
	return NULL;
}

/* Its guest may come much later, when nobody is there to read of a mistyped path. */
static struct error *check_readable(const char *path)
{
	AUTO_CLOSE int fd = -1;
	struct error *error = open_regular(path, &fd);

	return error ? error_advise(error_wrap(error, "%s", path), "check the path") : NULL;
}

static struct error *choose_guests(struct recorder *recorder)
{
	const struct image_options *images = &recorder->options->images;
	size_t positions;

	TRY(xen_choose_guests(recorder->xen, recorder->options->guests,
			      (struct guest_hooks){ offer_image, withdraw_image, recorder },
			      &positions));
	TRY(image_options_check_count(images, positions));
	vec_each(image, &images->guests) {
		TRY(check_domain(recorder->xen, image));
		TRY(check_readable(image->path));
	}
	vec_each(root, &images->guest_roots)
		TRY(check_domain(recorder->xen, root));
	return NULL;
}

struct error *recorder_open_xen(struct recorder *recorder)
{
	const struct recorder_options *options = recorder->options;
	struct xen_options *xen = &recorder->xen_options;

	if (!options->guests && !options->xen.sources && !options->images.xen) {
		xen_announce(&recorder->collector.feed);
		return NULL;
	}
	*xen = options->xen;
	xen->rate = options->rate;
	xen->stacks = options->stacks;
	xen->off_cpu = options->off_cpu;
	xen->images = &options->images;
	xen->events = (event_vec){ 0 };
	vec_each(event, &options->events)
		if (event_is_hardware(event))
			TRY_ALLOC(vec_push(&xen->events, *event));
	TRY(xen_open(xen, &recorder->collector.feed, &recorder->xen));
	return options->guests ? choose_guests(recorder) : NULL;
}
