/* The list of guests that are being profiled, with what xenstore says of them. */
#include "session.h"

#include <stdio.h>
#include <string.h>

#include <xprof/base/io.h>

#include "control.h"
#include "vcpu/registers.h"

/*
 * xenstore has the kernel of PV guests only. This is a mere lead: the file is checked
 * before use.
 */
static void find_kernel_in_xl_config(uint32_t domid, const char *uuid, char *kernel, size_t size)
{
	static const char key[] = "\"kernel\": \"";
	AUTO_BUFFER struct buffer config = { 0 };
	char path[128];

	snprintf(path, sizeof(path), "/var/lib/xen/userdata-d.%u.%s.libxl-json", domid, uuid);
	error_destroy(read_path(path, 1 << 20, &config));

	const char *found = strstr(buffer_string(&config), key);

	if (found)
		set_text(kernel, MIN(size, strcspn(found + strlen(key), "\"") + 1),
			 found + strlen(key));
}

struct domain_name domain_name(struct xen *xen, uint32_t domid)
{
	struct domain_name name;
	char key[64];

	snprintf(key, sizeof(key), "/local/domain/%u/name", domid);
	name.is_known = store_read(&xen->watch.store, key, name.text, sizeof(name.text));
	if (!name.text[0])
		snprintf(name.text, sizeof(name.text), "domain%u", domid);
	return name;
}

struct uuid_text domain_uuid(struct xen *xen, const struct domain_info *info)
{
	static const char *const keys[] = { "origin-uuid", "final-uuid" };
	const struct uuid_text present = uuid_format(info->handle);

	for (size_t i = 0; uuid_is_migrating(info->handle) && i < ARRAY_LEN(keys); i++) {
		struct uuid_text lasting;
		char key[64];

		snprintf(key, sizeof(key), "/vm/%s/%s", present.text, keys[i]);
		store_read(&xen->watch.store, key, lasting.text, sizeof(lasting.text));
		if (lasting.text[0])
			return lasting;
	}
	return present;
}

static void describe(struct xen *xen, const struct domain_info *info, struct guest *guest)
{
	const struct uuid_text uuid = uuid_format(info->handle);
	char key[96];

	guest->key.domid = info->domain;
	memcpy(guest->key.uuid, info->handle, sizeof(info->handle));
	guest->uuid = domain_uuid(xen, info);
	guest->vcpus = info->max_vcpu_id + 1; /* with those that may be plugged in later */
	guest_find_kind(&xen->handles, info, guest);

	snprintf(key, sizeof(key), "/vm/%s/image/kernel", uuid.text);
	store_read(&xen->watch.store, key, guest->image, sizeof(guest->image));
	if (!guest->image[0])
		find_kernel_in_xl_config(info->domain, uuid.text, guest->image,
					 sizeof(guest->image));
}

static void announce(struct xen *xen, struct guest *guest, bool image_is_given)
{
	CLEANUP(register_reader_deinit)
	struct register_reader reader = register_reader_on(&xen->handles);
	struct registers registers;
	struct domain_message message = {
		.domid = guest->key.domid,
		.kind = guest->is_hvm ? DOMAIN_HVM : DOMAIN_PV,
		.image_is_given = image_is_given,
		.idles_on_cpu = guest->idles_on_cpu,
	};

	if (registers_read(&reader, guest, 0, &registers))
		message.syscall_entry = registers.syscall_entry;
	SET_TEXT(message.image_path, guest->image);
	SET_TEXT(message.name, guest->name);
	SET_TEXT(message.uuid, guest->uuid.text);
	feed_add_domain(xen->feed, &message);
}

struct error *guest_add(struct xen *xen, const struct domain_info *info, const char *name,
			size_t position, struct guest **out)
{
	const struct guest_hooks *hooks = &xen->watch.hooks;
	AUTO_FREE struct guest *guest = calloc(1, sizeof(*guest));
	const char *given = NULL;

	TRY_ALLOC(guest);
	SET_TEXT(guest->name, name);
	describe(xen, info, guest);
	TRY(hooks->offer_image(
		hooks->context,
		&(struct xen_guest){ info->domain, name, guest->uuid.text, position, guest->image },
		&given));
	if (given)
		SET_TEXT(guest->image, given);

	/* The resolver may ask about the guest as soon as it hears of it. */
	guest->id = xen->feed->domains + 1;
	pthread_mutex_lock(&xen->lock);
	bool listed = vec_push(&xen->guests, guest);

	pthread_mutex_unlock(&xen->lock);
	TRY_ALLOC(listed);
	announce(xen, guest, given);
	*out = TAKE(guest);
	return NULL;
}

void guest_note_birth(struct xen *xen, struct guest *guest, const struct domain_info *info)
{
	pthread_mutex_lock(&xen->lock);
	guest_find_kind(&xen->handles, info, guest);
	pthread_mutex_unlock(&xen->lock);
}

void guest_remove(struct xen *xen, struct guest *guest)
{
	size_t kept = 0;

	pthread_mutex_lock(&xen->lock);
	vec_each(listed, &xen->guests)
		if (*listed != guest)
			xen->guests.data[kept++] = *listed;
	xen->guests.len = kept;
	pthread_mutex_unlock(&xen->lock);
	xen->watch.hooks.withdraw_image(xen->watch.hooks.context, guest->image);
	free(guest);
}

struct guest *xen_lock_guest(struct xen *xen, uint32_t id)
{
	pthread_mutex_lock(&xen->lock);
	vec_each(guest, &xen->guests)
		if ((*guest)->id == id)
			return *guest;
	pthread_mutex_unlock(&xen->lock);
	return NULL;
}

void xen_unlock_guest(struct xen *xen)
{
	pthread_mutex_unlock(&xen->lock);
}

bool xen_copy_guest(struct xen *xen, uint32_t id, struct guest *copy)
{
	const struct guest *guest = xen_lock_guest(xen, id);

	if (!guest)
		return false;
	*copy = *guest;
	xen_unlock_guest(xen);
	return true;
}
