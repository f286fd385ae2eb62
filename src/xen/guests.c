/* Turns a --passive-domains list into guests, with what xenstore says of them. */
#include "session.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <xenstore.h>

#include <xprof/io.h>
#include <xprof/parse.h>

#include "vcpu/registers.h"

struct census {
	VEC(struct guest) guests;
};

static void census_deinit(struct census *census)
{
	vec_deinit(&census->guests);
}

static void format_uuid(const uint8_t *uuid, char *text)
{
	for (size_t i = 0; i < sizeof(xen_domain_handle_t); i++)
		text += sprintf(text, "%s%02x", i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "",
				uuid[i]);
}

static void read_key(struct xs_handle *store, const char *key, char *value, size_t size)
{
	unsigned int length;
	AUTO_FREE char *stored = store ? xs_read(store, XBT_NULL, key, &length) : NULL;

	set_text(value, size, stored ? stored : "");
}

/* xenstore has the kernel of PV guests only. This is a mere lead: the file is checked before use.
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

static void describe(const struct xen *xen, struct xs_handle *store, const xc_domaininfo_t *info,
		     struct guest *guest)
{
	unsigned int width = 8;
	char uuid[40];
	char key[96];

	*guest = (struct guest){
		.incarnation.domid = info->domain,
		.vcpus = info->max_vcpu_id + 1,
		.is_hvm = info->flags & XEN_DOMINF_hvm_guest,
	};
	memcpy(guest->incarnation.uuid, info->handle, sizeof(info->handle));
	if (!guest->is_hvm)
		xc_domain_get_guest_width(xen->handles.control, info->domain, &width);
	guest->is_32_bit_pv = width == 4;

	snprintf(key, sizeof(key), "/local/domain/%u/name", info->domain);
	read_key(store, key, guest->name, sizeof(guest->name));
	if (!guest->name[0])
		snprintf(guest->name, sizeof(guest->name), "domain%u", info->domain);
	format_uuid(info->handle, uuid);
	snprintf(key, sizeof(key), "/vm/%s/image/kernel", uuid);
	read_key(store, key, guest->image, sizeof(guest->image));
	if (!guest->image[0])
		find_kernel_in_xl_config(info->domain, uuid, guest->image, sizeof(guest->image));
}

static struct error *take_census(const struct xen *xen, struct census *census)
{
	struct xs_handle *store = xs_open(0);
	struct error *error = NULL;
	xc_domaininfo_t info;
	int found;

	for (uint32_t next = 1;
	     !error && (found = xc_domain_getinfolist(xen->handles.control, next, 1, &info));) {
		if (found < 0) {
			error = error_system(errno, "cannot list Xen's domains");
			break;
		}
		next = info.domain + 1U;
		if ((info.flags & XEN_DOMINF_dying) || info.max_vcpu_id == XEN_INVALID_MAX_VCPU_ID)
			continue;
		if (vec_resize(&census->guests, census->guests.len + 1))
			describe(xen, store, &info, &census->guests.data[census->guests.len - 1]);
		else
			error = error_no_memory();
	}
	if (store)
		xs_close(store);
	return error;
}

static bool is_called(const struct guest *guest, const char *word)
{
	if (is_decimal(word))
		return strtoull(word, NULL, 10) == guest->incarnation.domid;
	return strcmp(word, guest->name) == 0;
}

static bool is_dom0(const char *word)
{
	return (is_decimal(word) && !strtoull(word, NULL, 10)) || strcmp(word, "Domain-0") == 0;
}

static struct error *choose_one(struct xen *xen, const struct census *census, const char *word)
{
	if (is_dom0(word))
		return error_new(
			"domain 0 is always profiled, and is no passive domain; list guests only");
	if (word[0] == '-')
		return error_new(
			"'%s' leaves a guest out of 'all', so the list must begin with all", word);
	vec_each(guest, &xen->guests)
		if (is_called(guest, word))
			return error_new("domain %s is listed twice; list each guest once", word);
	vec_each(guest, &census->guests) {
		if (is_called(guest, word)) {
			TRY_ALLOC(vec_push(&xen->guests, *guest));
			return NULL;
		}
	}
	return error_new("there is no domain %s; see xl list", word);
}

static struct error *choose_all(struct xen *xen, const struct census *census,
				const string_vec *words)
{
	for (size_t i = 1; i < words->len; i++) {
		const char *word = words->data[i];
		bool exists = false;

		if (word[0] != '-')
			return error_new("after 'all' come only guests to leave out; write -%s",
					 word);
		vec_each(guest, &census->guests)
			exists |= is_called(guest, word + 1);
		if (!exists)
			feed_inform(xen->feed, "there is no guest %s to leave out", word + 1);
	}
	vec_each(guest, &census->guests) {
		bool left_out = false;

		for (size_t i = 1; i < words->len; i++)
			left_out |= is_called(guest, words->data[i] + 1);
		if (!left_out)
			TRY_ALLOC(vec_push(&xen->guests, *guest));
	}
	if (!xen->guests.len)
		feed_warn(xen->feed, "no guest was running, so only dom0 is profiled");
	return NULL;
}

struct error *xen_choose_guests(struct xen *xen, const char *list)
{
	CLEANUP(string_vec_deinit) string_vec words = { 0 };
	CLEANUP(census_deinit) struct census census = { 0 };

	TRY(parse_list(list, &words));
	TRY(take_census(xen, &census));
	xen->lists_all = strcmp(words.data[0], "all") == 0;
	if (xen->lists_all)
		return choose_all(xen, &census, &words);
	vec_each(word, &words)
		TRY(choose_one(xen, &census, *word));
	return NULL;
}

bool xen_guest(const struct xen *xen, size_t index, struct xen_guest *guest)
{
	if (index >= xen->guests.len)
		return false;
	*guest = (struct xen_guest){ xen->guests.data[index].incarnation.domid,
				     xen->guests.data[index].name };
	return true;
}

void xen_announce_guest(struct xen *xen, size_t index, const char *image, const char **offered)
{
	struct guest *guest = &xen->guests.data[index];
	CLEANUP(register_reader_deinit)
	struct register_reader reader = register_reader_on(&xen->handles);
	struct registers registers;
	struct domain_message message = {
		.domid = guest->incarnation.domid,
		.kind = guest->is_hvm ? DOMAIN_HVM : DOMAIN_PV,
		.image_is_given = image,
	};

	if (registers_read(&reader, guest, 0, &registers))
		message.syscall_entry = registers.syscall_entry;
	if (image)
		SET_TEXT(guest->image, image);
	SET_TEXT(message.image_path, guest->image);
	SET_TEXT(message.name, guest->name);
	format_uuid(guest->incarnation.uuid, message.uuid);
	guest->id = feed_add_domain(xen->feed, &message);
	*offered = guest->image;
}

void guest_has_gone(struct xen *xen, const struct guest *guest)
{
	feed_warn(xen->feed, "domain %u (%s) ended during the recording", guest->incarnation.domid,
		  guest->name);
}

struct guest *xen_lock_guest(struct xen *xen, uint32_t id)
{
	pthread_mutex_lock(&xen->lock);
	vec_each(guest, &xen->guests)
		if (guest->id == id)
			return guest;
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
