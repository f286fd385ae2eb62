/* A note is free text, so it goes if it has a word that only what was left out has in its name. */
#include "copier.h"

#include <xprof/base/intern.h>

#define BETWEEN_WORDS " \t\n,;:.='\"()[]/"

struct names {
	struct intern words[2]; /* of what was left out, and of what was kept */
};

static void names_deinit(struct names *names)
{
	intern_deinit(&names->words[false]);
	intern_deinit(&names->words[true]);
}

/* Moves to the next word and gives its length; 0 at the end. */
static size_t next_word(const char **text)
{
	*text += strspn(*text, BETWEEN_WORDS "-");
	return strcspn(*text, BETWEEN_WORDS);
}

static struct error *add_name(struct names *names, const char *name, bool is_kept)
{
	for (size_t length; name && (length = next_word(&name)); name += length)
		if (strspn(name, "0123456789") < length)
			TRY_ALLOC(intern_add(&names->words[is_kept], name, length));
	return NULL;
}

/* A guest that was excluded, or never came, has no definition. */
static struct error *add_listed_guests(struct names *names, const char *command)
{
	for (const char *list = command; (list = strstr(list, "--passive-d"));) {
		list += strcspn(list, "= ");

		const char *end = strstr(list + !!*list, " -") ?: strchr(list, '\0');
		AUTO_FREE char *guests = strndup(list, (size_t)(end - list));

		TRY_ALLOC(guests);
		TRY(add_name(names, guests, false));
		list = end;
	}
	return NULL;
}

static struct error *list_names(const struct copier *copier, struct names *names)
{
	const struct part *part = copier->part;

	TRY(add_name(names, "xprof all", true));
	TRY(add_listed_guests(names, part->machine.command));
	for (size_t id = 1; id < part->domains.len; id++) {
		const struct domain_def *domain = &part->domains.data[id];
		const bool is_kept = copier->domains.data[id] || domain->kind == DOMAIN_HOST;

		TRY(add_name(names, domain->name, is_kept));
		TRY(add_name(names, domain->uuid, is_kept));
	}
	for (size_t id = 1; id < part->contexts.len; id++)
		TRY(add_name(names, part->contexts.data[id].comm, copier->contexts.data[id]));
	for (size_t id = 1; id < copier->image_defs.len; id++) {
		const struct image_def *image = &copier->image_defs.data[id];

		if (image->name && *image->name != '[' && image->layer >= LAYER_MODULE)
			TRY(add_name(names, image->name, copier->images.data[id]));
	}
	return NULL;
}

static bool names_what_was_left_out(const struct names *names, const char *note)
{
	for (size_t length; (length = next_word(&note)); note += length)
		if (intern_find(&names->words[false], note, length) &&
		    !intern_find(&names->words[true], note, length))
			return true;
	return false;
}

struct error *copy_harmless_notes(const struct copier *copier, size_t *left_out)
{
	CLEANUP(names_deinit) struct names names = { 0 };

	*left_out = 0;
	TRY(list_names(copier, &names));
	vec_each(note, &copier->notes) {
		if (*note && names_what_was_left_out(&names, *note))
			++*left_out;
		else if (*note)
			writer_intern_note(copier->writer, *note);
	}
	return NULL;
}
