/* Turns OProfile's profile specifications into inputs and filters. */
#include "spec.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include "cmd.h"
#include "session.h"

enum tag {
	TAG_ARCHIVE,
	TAG_SESSION,
	TAG_SESSION_EXCLUDE,
	TAG_IMAGE,
	TAG_IMAGE_EXCLUDE,
	TAG_LIB_IMAGE,
	TAG_LIB_IMAGE_EXCLUDE,
	TAG_EVENT,
	TAG_COUNT,
	TAG_UNIT_MASK,
	TAG_CPU,
	TAG_TGID,
	TAG_TID,
	TAG_NONE,
};

static const char *const tags[TAG_NONE] = {
	"archive:",
	"session:",
	"session-exclude:",
	"image:",
	"image-exclude:",
	"lib-image:",
	"lib-image-exclude:",
	"event:",
	"count:",
	"unit-mask:",
	"cpu:",
	"tgid:",
	"tid:",
};

void spec_deinit(struct spec *spec)
{
	string_vec_deinit(&spec->sessions);
	string_vec_deinit(&spec->excluded_sessions);
	string_vec_deinit(&spec->names);
	string_vec_deinit(&spec->paths);
}

static enum tag find_tag(const char *word)
{
	enum tag tag = 0;

	while (tag < TAG_NONE && strncmp(word, tags[tag], strlen(tags[tag])) != 0)
		tag++;
	return tag;
}

bool spec_has_tag(const char *word)
{
	return find_tag(word) != TAG_NONE;
}

static struct error *add_value(struct spec *spec, enum tag tag, const char *value,
			       struct filter *filter, struct image_choice *choice)
{
	switch (tag) {
	case TAG_ARCHIVE:
		if (spec->archive || !*value)
			return error_new("give one archive");
		spec->archive = value;
		return NULL;
	case TAG_SESSION:
		return parse_list(value, &spec->sessions);
	case TAG_SESSION_EXCLUDE:
		return parse_list(value, &spec->excluded_sessions);
	case TAG_IMAGE_EXCLUDE:
		return image_patterns_add(&choice->excluded, value);
	case TAG_LIB_IMAGE:
		return image_patterns_add(&choice->libraries, value);
	case TAG_LIB_IMAGE_EXCLUDE:
		return image_patterns_add(&choice->excluded_libraries, value);
	case TAG_EVENT:
		return filter_add(filter, FILTER_EVENT, value);
	case TAG_COUNT:
		return filter_add_periods(filter, value);
	case TAG_UNIT_MASK:
		return filter_add_unit_masks(filter, value);
	case TAG_CPU:
	case TAG_TGID:
	case TAG_TID:
		if (strcmp(value, "all") == 0)
			return NULL;
		return filter_add(filter,
				  tag == TAG_CPU    ? FILTER_CPU
				  : tag == TAG_TGID ? FILTER_PID
						    : FILTER_TID,
				  value);
	default:
		return image_patterns_add(&choice->images, value);
	}
}

struct error *spec_add(struct spec *spec, const char *word, struct filter *filter,
		       struct image_choice *choice)
{
	const enum tag tag = find_tag(word);

	return in_option(word,
			 add_value(spec, tag, tag == TAG_NONE ? word : word + strlen(tags[tag]),
				   filter, choice));
}

static bool is_folder(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* Whatever cannot be listed is left for the reader to explain. */
static bool has_data(const char *path)
{
	AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return folder < 0 ? errno == EACCES : session_newest(folder) != 0;
}

static bool is_named(const string_vec *patterns, const char *name)
{
	vec_each(pattern, patterns)
		if (strcmp(*pattern, name) == 0 || fnmatch(*pattern, name, FNM_PERIOD) == 0)
			return true;
	return false;
}

static struct error *consider(struct spec *spec, const char *folder, char *name)
{
	AUTO_BUFFER struct buffer path = { 0 };
	char *suffix = strrchr(name, '.');

	buffer_printf(&path, "%s/%s", folder, name);
	if (spec->archive && (!suffix || strcmp(suffix, ARCHIVE_SUFFIX) != 0))
		return NULL;
	if (spec->archive)
		*suffix = '\0';
	if (!is_named(&spec->sessions, name) || (!spec->archive && !has_data(buffer_string(&path))))
		return NULL;
	TRY(string_vec_add(&spec->names, name));
	return string_vec_add(&spec->paths, buffer_string(&path));
}

/* A session that was asked for and is missing would go unnoticed beside the others. */
static struct error *check_found(const struct spec *spec, const char *folder)
{
	vec_each(wanted, &spec->sessions) {
		bool is_found = false;

		vec_each(name, &spec->names)
			is_found |= is_named(&(string_vec){ wanted, 1, 1 }, *name);
		if (is_found)
			continue;
		if (spec->archive)
			return error_new(
				"%s has no archive of the session %s; name one that it has "
				"with session:, or make it with oparchive",
				folder, *wanted);
		return error_new("%s/%s has no samples; %s, or give --session-dir", folder, *wanted,
				 strcmp(*wanted, CURRENT_SESSION) == 0
					 ? "run opcontrol --start or operf"
					 : "check the session's name");
	}
	return NULL;
}

static struct error *find_sessions(struct spec *spec, const char *folder)
{
	struct dirent **entries = NULL;
	const int count = scandir(folder, &entries, NULL, alphasort);
	struct error *error = NULL;

	if (count < 0 && errno != ENOENT)
		return error_system(errno, "cannot list %s", folder);
	for (int i = 0; i < count; i++) {
		error = error ?: consider(spec, folder, entries[i]->d_name);
		free(entries[i]);
	}
	free(entries);
	return error ?: check_found(spec, folder);
}

static void drop_excluded(struct spec *spec)
{
	size_t kept = 0;

	for (size_t i = 0; i < spec->names.len; i++) {
		char *name = spec->names.data[i], *path = spec->paths.data[i];

		if (is_named(&spec->excluded_sessions, name)) {
			free(name);
			free(path);
			continue;
		}
		spec->names.data[kept] = name;
		spec->paths.data[kept++] = path;
	}
	spec->names.len = spec->paths.len = kept;
}

struct error *spec_find_inputs(struct spec *spec, struct report_request *request)
{
	const char *session_dir = spec->session_dir;
	AUTO_BUFFER struct buffer folder = { 0 };

	if (!spec->sessions.len)
		TRY(string_vec_add(&spec->sessions, CURRENT_SESSION));
	if (!session_dir)
		session_dir = is_folder(LOCAL_SESSION_DIR) ? LOCAL_SESSION_DIR : SYSTEM_SESSION_DIR;
	buffer_printf(&folder, "%s/samples", session_dir);
	if (spec->archive && !is_folder(spec->archive)) {
		TRY(string_vec_add(&spec->names, CURRENT_SESSION));
		TRY(string_vec_add(&spec->paths, spec->archive));
	} else {
		TRY(find_sessions(spec, spec->archive ?: buffer_string(&folder)));
	}
	drop_excluded(spec);
	if (!spec->paths.len)
		return error_new("session-exclude: leaves no session; name more with session:");
	vec_each(path, &spec->paths)
		TRY_ALLOC(vec_push(&request->inputs, *path));
	return NULL;
}

struct error *choice_to_filter(const struct image_choice *choice, struct filter *filter)
{
	TRY(filter_add_images(filter, &choice->excluded, true));
	TRY(filter_add_images(filter, &choice->excluded_libraries, true));
	if (!choice->libraries.len)
		return filter_add_images(filter, &choice->images, false);
	vec_each(pattern, &choice->images) {
		char comm[COMM_MAX + 1];

		snprintf(comm, sizeof(comm), "%s", basename(*pattern));
		TRY(filter_add(filter, FILTER_COMM, comm));
	}
	return filter_add_images(filter, &choice->libraries, false);
}
