/*
 * A recording has each task's command name but not its executable, so that is taken to be the one
 * file, other than libraries, that the task has samples in.
 */
#include "applications.h"

#include <string.h>

#include <xprof/report/oprofile.h>
#include <xprof/symbolize/peek.h>

#include "formatting.h"

static bool is_same_binary(struct binary a, struct binary b)
{
	return a.name == b.name && a.path == b.path;
}

static bool is_program(const struct profile *profile, const struct function *function)
{
	const char *name = function_binary(profile, function).name;

	if (function->layer != LAYER_USER || name[0] == '[')
		return false;
	for (const char *at = name; (at = strstr(at, ".so")); at++)
		if (!at[strlen(".so")] || at[strlen(".so")] == '.')
			return false;
	return true;
}

static bool is_named(const char *name, const char *comm)
{
	return strncmp(name, comm, COMM_MAX) == 0;
}

static bool is_guest(const struct profile *profile, const struct context *context)
{
	return profile_domain(profile, context_domain(profile, context))->is_guest;
}

static bool is_process(const struct profile *profile, const struct context *context)
{
	return context->comm && context->pid && context->pid != NO_NUMBER &&
	       !is_guest(profile, context);
}

/* The tasks whose samples may tell a task's program, in the order in which they are asked. */
enum guess_scope {
	OWN_NAME,  /* the process, while it had this command name */
	THREADS,   /* all of a process but the first, which may have run another program before */
	SAME_NAME, /* all with this command name, if the file has it too */
	SCOPE_COUNT,
};

struct guess {
	struct binary program;
	bool is_ambiguous;
};

struct guesses {
	const struct profile *profile;
	struct intern keys;
	VEC(struct guess) by_key;
};

static void guesses_deinit(struct guesses *guesses)
{
	intern_deinit(&guesses->keys);
	vec_deinit(&guesses->by_key);
}

/* *out is NULL if the task is not in that scope. */
static struct error *find_guess(struct guesses *guesses, const struct context *context,
				enum guess_scope scope, struct guess **out)
{
	const struct profile *profile = guesses->profile;
	const uint64_t key[] = {
		pair_key(scope, BY_ID(profile->streams, context->stream)->recording),
		context_domain(profile, context), scope == SAME_NAME ? 0 : context->pid,
		scope == THREADS ? 0 : (uintptr_t)context->comm
	};
	const uint32_t id = intern_add(&guesses->keys, key, sizeof(key));

	TRY_ALLOC(id && vec_resize(&guesses->by_key, guesses->keys.keys.len));
	*out = scope != THREADS || context->tid != context->pid ? BY_ID(guesses->by_key, id) : NULL;
	return NULL;
}

static struct error *propose(struct guesses *guesses, const struct context *context,
			     struct binary program)
{
	for (enum guess_scope scope = 0; scope < SCOPE_COUNT; scope++) {
		struct guess *guess;

		TRY(find_guess(guesses, context, scope, &guess));
		if (!guess || (scope == SAME_NAME && !is_named(program.name, context->comm)))
			continue;
		guess->is_ambiguous |=
			guess->program.name && !is_same_binary(guess->program, program);
		guess->program = program;
	}
	return NULL;
}

/* A program with no samples of its own is known only by its command name. */
static struct error *decide(struct guesses *guesses, const struct context *context,
			    const char *no_path, struct binary *program)
{
	for (enum guess_scope scope = 0; scope < SCOPE_COUNT; scope++) {
		struct guess *guess;

		TRY(find_guess(guesses, context, scope, &guess));
		if (guess && guess->program.name && !guess->is_ambiguous) {
			*program = guess->program;
			return NULL;
		}
	}
	*program = (struct binary){ context->comm, no_path };
	return NULL;
}

static struct error *find_programs(struct profile *profile, const char *no_path)
{
	CLEANUP(guesses_deinit) struct guesses guesses = { .profile = profile };

	TRY_ALLOC(vec_resize(&profile->programs, profile->contexts.keys.len));
	vec_each(entry, &profile->entries) {
		const struct context *context = profile_context(profile, entry->context);
		const struct function *function = entry_function(profile, entry);

		if (is_process(profile, context) && is_program(profile, function))
			TRY(propose(&guesses, context, function_binary(profile, function)));
	}
	vec_each(entry, &profile->entries) {
		const struct context *context = profile_context(profile, entry->context);
		struct binary *program = BY_ID(profile->programs, entry->context);

		if (is_process(profile, context) && !program->name)
			TRY(decide(&guesses, context, no_path, program));
	}
	return NULL;
}

/* OProfile's names for the layers of a passive domain. */
static struct short_text guest_application(uint32_t domid, uint32_t layer)
{
	static const char *const parts[LAYER_COUNT] = { "xen", "kernel", "modules", "apps" };
	struct short_text name;

	snprintf(name.text, sizeof(name.text), "domain%u-%s", domid, parts[MIN(layer, LAYER_USER)]);
	return name;
}

struct error *find_applications(struct profile *profile)
{
	const char *no_path = "";

	TRY(profile_keep(profile, &no_path));
	vec_each(recording, &profile->recordings)
		if (*recording->machine.oprofile.images)
			TRY(parse_list(recording->machine.oprofile.images,
				       &recording->only_images));
	for (uint32_t id = 1; id <= profile->domains.keys.len; id++) {
		for (uint32_t layer = 0; layer < LAYER_COUNT; layer++) {
			const struct short_text name =
				guest_application(profile_domain(profile, id)->domid, layer);
			struct binary application = { name.text, no_path };

			TRY(profile_keep(profile, &application.name));
			TRY_ALLOC(vec_push(&profile->guest_applications, application));
		}
	}
	return find_programs(profile, no_path);
}

static bool is_separated(uint32_t layer, uint32_t separate)
{
	return separate & (layer == LAYER_USER ? SEPARATE_LIB : SEPARATE_KERNEL);
}

struct binary application_of(const struct profile *profile, uint32_t context_id,
			     const struct function *function, uint32_t separate)
{
	const struct context *context = profile_context(profile, context_id);
	const struct binary program = *BY_ID(profile->programs, context_id);
	const size_t guest = context_domain(profile, context) - 1;

	if (is_guest(profile, context))
		return profile->guest_applications
			.data[guest * LAYER_COUNT + MIN(function->layer, LAYER_USER)];
	return program.name && is_separated(function->layer, separate)
		       ? program
		       : function_binary(profile, function);
}

static bool binary_matches(const string_vec *patterns, struct binary binary)
{
	return image_matches_any(patterns, binary.name, binary.path);
}

static bool comm_matches(const string_vec *patterns, const char *comm)
{
	vec_each(pattern, patterns)
		if (is_named(basename(*pattern), comm))
			return true;
	return false;
}

struct charge {
	struct binary image, application;
	bool is_comm; /* the application is a command name, and no file's */
};

static bool matches_either(const string_vec *patterns, const struct charge *charge)
{
	return binary_matches(patterns, charge->application) ||
	       binary_matches(patterns, charge->image) ||
	       (charge->is_comm && comm_matches(patterns, charge->application.name));
}

/* As in OProfile, it goes by the recorded separations, and not by what a report merges. */
bool entry_is_chosen(const struct profile *profile, const struct entry *entry)
{
	const struct image_choice *choice = &profile->request->choice;
	const struct recording *recording = entry_recording(profile, entry);
	const struct function *function = entry_function(profile, entry);
	struct charge charge = { .image = function_binary(profile, function) };

	if (!entry->tally.samples)
		return false;
	charge.application = application_of(profile, entry->context, function,
					    recording->machine.oprofile.separate);
	charge.is_comm =
		is_same_binary(charge.application, *BY_ID(profile->programs, entry->context)) &&
		!*charge.application.path;
	if (choice->no_dependents && !is_same_binary(charge.application, charge.image) &&
	    !is_guest(profile, profile_context(profile, entry->context)))
		return false;
	return (!recording->only_images.len || matches_either(&recording->only_images, &charge)) &&
	       (!choice->images.len || matches_either(&choice->images, &charge)) &&
	       (!choice->libraries.len || binary_matches(&choice->libraries, charge.image)) &&
	       !matches_either(&choice->excluded, &charge) &&
	       !binary_matches(&choice->excluded_libraries, charge.image);
}

bool profile_chooses_images(const struct profile *profile)
{
	const struct image_choice *choice = &profile->request->choice;

	vec_each(recording, &profile->recordings)
		if (recording->only_images.len)
			return true;
	return choice->no_dependents || choice->images.len || choice->libraries.len ||
	       choice->excluded.len || choice->excluded_libraries.len;
}

bool op_images_take(const string_vec *patterns, unsigned int separate, const struct peek *peek)
{
	const uint32_t layer = MIN(peek->image->layer, LAYER_USER);

	if (image_matches_any(patterns, peek->image->name, peek->image->path))
		return true;
	if (peek->domid != NO_NUMBER)
		return image_matches_any(patterns, guest_application(peek->domid, layer).text, "");
	if (!is_separated(layer, separate))
		return false;
	if (peek->program)
		return image_matches_any(patterns, peek->program->name, peek->program->path);
	return *peek->comm &&
	       (image_matches_any(patterns, peek->comm, "") || comm_matches(patterns, peek->comm));
}
