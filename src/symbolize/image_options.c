#include <xprof/rename.h>

#include <string.h>

#include <xprof/parse.h>

/* A path may hold a colon too, but then a slash comes first, or the file exists as typed. */
static char *find_domain_end(char *item)
{
	char *colon = strchr(item, ':');

	if (!colon || memchr(item, '/', (size_t)(colon - item)) || access(item, F_OK) == 0)
		return NULL;
	return colon;
}

struct error *image_options_add_guests(struct image_options *options, const char *list)
{
	CLEANUP(string_vec_deinit) string_vec items = { 0 };

	TRY(parse_list(list, &items));
	vec_each(item, &items) {
		char *copy = arena_copy(&options->strings, *item, strlen(*item));

		TRY_ALLOC(copy);
		char *colon = find_domain_end(copy);
		struct guest_image_option image = { colon ? copy : NULL, colon ? colon + 1 : copy };

		if (colon)
			*colon = '\0';
		if (colon && (!*image.domain || !*image.path))
			return error_new("'%s' is neither FILE nor DOMAIN:FILE", *item);
		if (options->guests.len && !options->guests.data[0].domain != !image.domain)
			return error_new("'%s' mixes the two forms; give every image as "
					 "DOMAIN:FILE, or none",
					 list);
		TRY_ALLOC(vec_push(&options->guests, image));
	}
	return NULL;
}

static bool guest_image_is_for(const struct image_options *options, size_t index, size_t position,
			       uint32_t domid, const char *name)
{
	const char *domain = options->guests.data[index].domain;

	if (!domain)
		return index == position;
	return is_decimal(domain) ? strtoull(domain, NULL, 10) == domid : strcmp(domain, name) == 0;
}

struct error *image_options_find_guest(const struct image_options *options, size_t position,
				       uint32_t domid, const char *name, size_t *found)
{
	*found = SIZE_MAX;
	for (size_t index = 0; index < options->guests.len; index++) {
		if (!guest_image_is_for(options, index, position, domid, name))
			continue;
		if (*found != SIZE_MAX)
			return error_new("--passive-images has two images for domain %u; give one",
					 domid);
		*found = index;
	}
	return NULL;
}

struct error *image_options_check_count(const struct image_options *options, size_t guests)
{
	size_t images = options->guests.len;

	if (!images || options->guests.data[0].domain || images == guests)
		return NULL;
	return error_new(
		"--passive-images lists %zu image%s for %zu guest%s; give one for each, in "
		"order, or write DOMAIN:FILE",
		images, images == 1 ? "" : "s", guests, guests == 1 ? "" : "s");
}

void image_options_deinit(struct image_options *options)
{
	vec_deinit(&options->guests);
	arena_deinit(&options->strings);
}
