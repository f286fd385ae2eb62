/* Joins the guests to their images, and both to the broker. */
#include "recorder.h"

static struct error *announce_guests(struct recorder *recorder)
{
	const struct image_options *images = &recorder->options.images;
	CLEANUP(u32_vec_deinit) u32_vec uses = { 0 };
	struct xen_guest guest;
	size_t count = 0;

	TRY(xen_choose_guests(recorder->xen, buffer_string(&recorder->options.passive_domains)));
	TRY_ALLOC(vec_resize(&uses, images->guests.len));
	for (; xen_guest(recorder->xen, count, &guest); count++) {
		const char *offered;
		size_t image;

		TRY(image_options_find_guest(images, count, guest.domid, guest.name, &image));
		if (image < uses.len)
			uses.data[image]++;
		xen_announce_guest(recorder->xen, count,
				   image < uses.len ? images->guests.data[image].path : NULL,
				   &offered);
		TRY(broker_allow(recorder->broker, offered));
	}
	TRY(image_options_check_count(images, count));
	for (size_t i = 0; i < uses.len; i++)
		if (!uses.data[i])
			return error_new(
				"%s is given for domain %s, which is not being profiled; add it to "
				"--passive-domains",
				images->guests.data[i].path, images->guests.data[i].domain);
	return NULL;
}

struct error *recorder_open_xen(struct recorder *recorder)
{
	const struct record_options *options = &recorder->options;

	if (options->passive_domains.len || options->xen.sources || options->images.xen)
		TRY(xen_open(&options->xen, &recorder->collector.feed, &recorder->xen));
	if (options->passive_domains.len)
		TRY(announce_guests(recorder));
	return NULL;
}
