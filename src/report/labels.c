/* Gives domains, images, functions and lines the labels that reports show. */
#include "labels.h"

#include <string.h>

#include "formatting.h"
#include "namesakes.h"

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

static const char *path_or_name(const struct profile_image *image)
{
	return *image->path ? image->path : image->name;
}

struct error *label_images(struct profile *profile)
{
	CLEANUP(clashes_deinit) struct clashes names = { 0 };
	CLEANUP(clashes_deinit) struct clashes paths = { 0 };
	CLEANUP(clashes_deinit) struct clashes modules = { 0 };
	size_t count = profile->images.keys.len;

	TRY_ALLOC(vec_resize(&profile->image_labels, count));
	for (uint32_t id = 1; id <= count; id++) {
		const struct profile_image *image = profile_image(profile, id);

		/* Kernels and their modules are told apart by their domain, but a module can be
		 * replaced. */
		if (image->layer == LAYER_MODULE && strcmp(image->build_id, "none") != 0)
			TRY(clashes_add(&modules, pair_key(image->recording, image->domain),
					image->name, image->build_id));
		if (image->layer != LAYER_USER)
			continue;
		TRY(clashes_add(&names, image->recording, image->name, path_or_name(image)));
		TRY(clashes_add(&paths, image->recording, path_or_name(image), image->build_id));
	}
	for (uint32_t id = 1; id <= count; id++) {
		const struct profile_image *image = profile_image(profile, id);
		bool is_user = image->layer == LAYER_USER;
		bool needs_path = is_user && is_ambiguous(&names, image->name);
		AUTO_BUFFER struct buffer label = { 0 };

		buffer_printf(&label, "%s", needs_path ? path_or_name(image) : image->name);
		if (is_user ? is_ambiguous(&paths, path_or_name(image))
			    : image->layer == LAYER_MODULE && is_ambiguous(&modules, image->name))
			buffer_printf(&label, " (build id %.*s)", SHORT_BUILD_ID_DIGITS,
				      image->build_id);
		TRY(profile_keep_buffer(profile, &label, BY_ID(profile->image_labels, id)));
	}
	return NULL;
}

/* By image: a name for its code that is equal only where addresses can be compared. */
static struct error *name_builds(const struct profile *profile, size_t index,
				 struct intern *strings, const char **builds)
{
	for (uint32_t id = 1; id <= profile->images.keys.len; id++) {
		const struct profile_image *image = profile_image(profile, id);
		AUTO_BUFFER struct buffer name = { 0 };

		buffer_printf(&name, "%s %u", image->build_id, image->placement);
		if (strcmp(image->build_id, "none") == 0)
			buffer_printf(&name, " %zu %u %u %s", index, image->recording,
				      image->domain, image->path);

		const uint32_t build = intern_add_string(strings, buffer_string(&name));

		TRY_ALLOC(build && !name.failed);
		builds[id] = intern_get(strings, build);
	}
	return NULL;
}

/* The functions whose names are not theirs alone. Most are, and cost no more than a lookup. */
struct shared_names {
	struct intern *strings;
	VEC(const struct function *) owners; /* by the id of a name in strings */
	struct map shared;		     /* by that id */
	struct intern builds;
	namesake_vec namesakes;
};

static void shared_names_deinit(struct shared_names *names)
{
	vec_deinit(&names->owners);
	map_deinit(&names->shared);
	intern_deinit(&names->builds);
	vec_deinit(&names->namesakes);
}

/* A function is there once for each of its lines, if the profile has lines. */
static bool is_same_function(const struct function *a, const struct function *b)
{
	return a->linkage == b->linkage && a->address == b->address &&
	       a->declared_at == b->declared_at && a->image == b->image;
}

static struct error *find_shared_names(struct shared_names *names, const struct profile *profile)
{
	for (uint32_t id = 1; id <= profile->functions.keys.len; id++) {
		const struct function *function = profile_function(profile, id);

		if (!function->linkage)
			continue;

		const uint32_t name = intern_add_string(names->strings, function->symbol);

		TRY_ALLOC(name && vec_resize(&names->owners, names->strings->keys.len) &&
			  names->owners.data);
		if (!*BY_ID(names->owners, name))
			*BY_ID(names->owners, name) = function;
		else if (!is_same_function(*BY_ID(names->owners, name), function))
			TRY_ALLOC(map_put(&names->shared, name, true));
	}
	return NULL;
}

static struct error *list_namesakes(struct shared_names *names, struct profile *profile,
				    size_t index)
{
	AUTO_FREE const char **builds = calloc(profile->images.keys.len + 1, sizeof(*builds));

	TRY_ALLOC(builds);
	TRY(name_builds(profile, index, &names->builds, builds));
	for (uint32_t id = 1; id <= profile->functions.keys.len; id++) {
		const struct function *function = profile_function(profile, id);
		const char *name = function->symbol;

		if (!function->linkage ||
		    !map_get(&names->shared, intern_find(names->strings, name, strlen(name))))
			continue;

		const struct domain *domain =
			profile_domain(profile, profile_image(profile, function->image)->domain);
		const struct namesake namesake = {
			.function = function_name_of(function),
			.domain = domain->is_guest ? domain->name : "",
			.image = *BY_ID(profile->image_labels, function->image),
			.build = builds[function->image],
			.id = pair_key((uint32_t)index, id),
		};

		TRY_ALLOC(vec_push(&names->namesakes, namesake));
	}
	return NULL;
}

struct error *label_functions(struct profile *const *profiles, size_t count)
{
	CLEANUP(shared_names_deinit)
	struct shared_names names = { .strings = &profiles[0]->strings };

	for (size_t i = 0; i < count; i++) {
		map_deinit(&profiles[i]->namesake_labels);
		TRY(find_shared_names(&names, profiles[i]));
	}
	for (size_t i = 0; i < count && names.shared.len; i++)
		TRY(list_namesakes(&names, profiles[i], i));
	TRY(label_namesakes(&names.namesakes, names.strings));
	vec_each(namesake, &names.namesakes) {
		struct profile *profile = profiles[namesake->id >> 32];
		const struct function *function = profile_function(profile, (uint32_t)namesake->id);

		if (namesake->label != function->symbol)
			TRY_ALLOC(map_put_pointer(&profile->namesake_labels, (uintptr_t)function,
						  namesake->label));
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
	const char *name =
		function_label(profile, function) ?: *BY_ID(profile->image_labels, function->image);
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
