#include "labels.h"

#include <string.h>

#include "words.h"

#define SHORT_BUILD_ID_DIGITS 12

/* Finds the names that stand for more than one thing within some scope. */
struct clashes {
	struct intern uses; /* of a name in a scope */
	VEC(const char *) first_meanings;
	struct map names;
};

static void clashes_deinit(struct clashes *clashes)
{
	intern_deinit(&clashes->uses);
	vec_deinit(&clashes->first_meanings);
	map_deinit(&clashes->names);
}

static struct error *clashes_add(struct clashes *clashes, uint64_t scope, const char *name,
				 const char *meaning)
{
	const uint64_t key[] = { scope, (uintptr_t)name };
	uint32_t id = intern_add(&clashes->uses, key, sizeof(key));

	TRY_ALLOC(id);
	if (id > clashes->first_meanings.len)
		TRY_ALLOC(vec_push(&clashes->first_meanings, meaning));
	else if (*BY_ID(clashes->first_meanings, id) != meaning)
		TRY_ALLOC(map_put(&clashes->names, (uintptr_t)name, true));
	return NULL;
}

static bool is_ambiguous(const struct clashes *clashes, const char *name)
{
	return map_get(&clashes->names, (uintptr_t)name);
}

struct error *label_domains(struct profile *profile)
{
	CLEANUP(clashes_deinit) struct clashes clashes = { 0 };
	size_t count = profile->domains.keys.len;

	TRY_ALLOC(vec_resize(&profile->domain_labels, count));
	for (uint32_t id = 1; id <= count; id++) {
		const struct domain *domain = profile_domain(profile, id);

		TRY(clashes_add(&clashes, domain->domid, domain->name, domain->uuid));
	}
	for (uint32_t id = 1; id <= count; id++) {
		const struct domain *domain = profile_domain(profile, id);
		AUTO_BUFFER struct buffer label = { 0 };

		buffer_printf(&label, "%u", domain->domid);
		if (is_ambiguous(&clashes, domain->name) && *domain->uuid)
			buffer_printf(&label, " (%s%s%s)", domain->name, *domain->name ? ", " : "",
				      domain->uuid);
		else if (*domain->name || !domain->is_guest)
			buffer_printf(&label, " (%s)", *domain->name ? domain->name : "host");
		TRY(profile_keep_buffer(profile, &label, BY_ID(profile->domain_labels, id)));
	}
	return NULL;
}

static const char *path_or_name(const struct image *image)
{
	return *image->path ? image->path : image->name;
}

struct error *label_images(struct profile *profile)
{
	CLEANUP(clashes_deinit) struct clashes names = { 0 };
	CLEANUP(clashes_deinit) struct clashes paths = { 0 };
	size_t count = profile->images.keys.len;

	TRY_ALLOC(vec_resize(&profile->image_labels, count));
	for (uint32_t id = 1; id <= count; id++) {
		const struct image *image = profile_image(profile, id);

		/* Kernels and their modules are told apart by their domain. */
		if (image->layer != LAYER_USER)
			continue;
		TRY(clashes_add(&names, image->recording, image->name, path_or_name(image)));
		TRY(clashes_add(&paths, image->recording, path_or_name(image), image->build_id));
	}
	for (uint32_t id = 1; id <= count; id++) {
		const struct image *image = profile_image(profile, id);
		bool is_user = image->layer == LAYER_USER;
		bool needs_path = is_user && is_ambiguous(&names, image->name);
		AUTO_BUFFER struct buffer label = { 0 };

		buffer_printf(&label, "%s", needs_path ? path_or_name(image) : image->name);
		if (is_user && is_ambiguous(&paths, path_or_name(image)))
			buffer_printf(&label, " (build id %.*s)", SHORT_BUILD_ID_DIGITS,
				      image->build_id);
		TRY(profile_keep_buffer(profile, &label, BY_ID(profile->image_labels, id)));
	}
	return NULL;
}

struct error *label_lines(struct profile *profile)
{
	CLEANUP(clashes_deinit) struct clashes clashes = { 0 };
	size_t count = profile->functions.keys.len;

	TRY_ALLOC(vec_resize(&profile->line_labels, count));
	for (uint32_t id = 1; id <= count; id++) {
		const char *file = profile_function(profile, id)->file;
		const char **name = BY_ID(profile->line_labels, id);

		if (!file)
			continue;
		*name = basename(file);
		TRY(profile_keep(profile, name));
		TRY(clashes_add(&clashes, 0, *name, file));
	}
	for (uint32_t id = 1; id <= count; id++) {
		const struct function *function = profile_function(profile, id);
		const char **name = BY_ID(profile->line_labels, id);
		AUTO_BUFFER struct buffer label = { 0 };

		if (!*name)
			continue;
		buffer_printf(&label, "%s:%u",
			      is_ambiguous(&clashes, *name) ? function->file : *name,
			      function->line);
		TRY(profile_keep_buffer(profile, &label, name));
	}
	return NULL;
}

void append_function_name(struct buffer *out, const struct profile *profile,
			  const struct function *function)
{
	const char *name = function->symbol ?: *BY_ID(profile->image_labels, function->image);
	bool is_bare = !function->symbol && (name[0] != '[' || name[strlen(name) - 1] != ']');

	append_printable(out, is_bare ? "[" : "");
	append_printable(out, name);
	append_printable(out, is_bare ? "]" : "");
}

int compare_domains(const struct profile *profile, uint32_t a, uint32_t b)
{
	const struct domain *left = profile_domain(profile, a);
	const struct domain *right = profile_domain(profile, b);

	if (left->domid != right->domid)
		return COMPARE(left->domid, right->domid);
	return strcmp(left->name, right->name) ?: strcmp(left->uuid, right->uuid);
}
