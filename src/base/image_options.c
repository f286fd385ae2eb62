/* Parses the options that name images and guests' roots, and matches them to domains. */
#include <xprof/base/image_options.h>

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include <xprof/base/parse.h>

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

static struct error *check_folder(const char *path)
{
	struct stat status;

	if (stat(path, &status) < 0)
		return error_advise(error_system(errno, "%s", path), "check the path");
	return S_ISDIR(status.st_mode) ? NULL
				       : error_new("%s is not a folder; give a folder", path);
}

struct error *image_options_add_root(struct image_options *options, const char *text)
{
	char *copy = arena_copy(&options->strings, text, strlen(text));

	TRY_ALLOC(copy);
	char *colon = strchr(copy, ':');

	if (!colon || colon == copy || !colon[1])
		return error_new("'%s' is not DOMAIN:DIR", text);
	*colon = '\0';
	TRY(check_folder(colon + 1));
	vec_each(root, &options->guest_roots)
		if (strcmp(root->domain, copy) == 0)
			return error_new("domain %s is given two folders; give one", copy);
	TRY_ALLOC(vec_push(&options->guest_roots, (struct guest_image_option){ copy, colon + 1 }));
	return NULL;
}

struct error *image_options_add_folders(struct image_options *options, const char *list)
{
	CLEANUP(string_vec_deinit) string_vec items = { 0 };

	TRY(parse_list(list, &items));
	vec_each(item, &items) {
		const char *copy = arena_copy(&options->strings, *item, strlen(*item));

		TRY(check_folder(*item));
		TRY_ALLOC(copy && vec_push(&options->search_folders, copy));
	}
	return NULL;
}

const char *image_options_find_root(const struct image_options *options, uint32_t domid,
				    const char *name, const char *uuid)
{
	vec_each(root, &options->guest_roots)
		if (word_names_domain(root->domain, domid, name, uuid))
			return root->path;
	return NULL;
}

struct error *image_options_find_guest(const struct image_options *options, size_t position,
				       uint32_t domid, const char *name, const char *uuid,
				       size_t *found)
{
	*found = SIZE_MAX;
	for (size_t index = 0; index < options->guests.len; index++) {
		const char *domain = options->guests.data[index].domain;

		if (domain ? !word_names_domain(domain, domid, name, uuid) : index != position)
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
	vec_deinit(&options->guest_roots);
	vec_deinit(&options->search_folders);
	arena_deinit(&options->strings);
}
