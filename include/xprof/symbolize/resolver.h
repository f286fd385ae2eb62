/* Turns sources' messages into a recording: follows address spaces, names and interns. */
#pragma once

#include <xprof/base/image_options.h>
#include <xprof/stream/request.h>
#include <xprof/stream/writer.h>

/* All of it must outlive the resolver. */
struct resolver_options {
	const struct broker_link *link;
	struct writer *writer;
	const struct image_options *images; /* the broker offers these files */
	bool unwinds;			    /* samples come with copies of their stacks */
	bool sees_whole_host;
	bool expects_kernel;	 /* then kallsyms is read first, and not while samples wait */
	bool wants_huge_pages;	 /* they are quicker, but disturb a host that is being recorded */
	struct workers *workers; /* for resolver_look_ahead */
	struct stack_ends *stack_ends; /* to be filled in; or NULL */
	void (*tell_user)(const char *line);
};

struct resolver_totals {
	uint64_t samples; /* without the idle ones */
	uint64_t lost;
};

struct resolver;

MUST_CHECK struct error *resolver_create(const struct resolver_options *options,
					 struct resolver **out);
void resolver_destroy(struct resolver *resolver);
DEFINE_CLEANUP(resolver)

/* An error for MESSAGE_PREPARE says which of the user's images is wrong. */
MUST_CHECK struct error *resolver_handle(struct resolver *resolver, const struct message *message);

/* Only for speed: this message comes after the next, so what it needs is fetched from memory. */
void resolver_expect(const struct resolver *resolver, const struct message *message);

/*
 * Only for speed: the workers walk what they can of these messages' stacks now. They must be the
 * next to be handled, and every message must have been in such a call, if any was.
 */
MUST_CHECK struct error *resolver_look_ahead(struct resolver *resolver,
					     const struct message *const *messages, size_t count);

/* Writes all that is held back. Call it before the writer's file ends. */
MUST_CHECK struct error *resolver_end_part(struct resolver *resolver);

/* Samples that have been handled, and that the writer has not had yet. */
struct held_samples {
	uint32_t source;
	uint64_t count;
};

struct held_samples resolver_held_samples(const struct resolver *resolver);

/* Call after the writer has begun a new part or file by itself. */
void resolver_begin_part(struct resolver *resolver);

/* Call several times a second, with a time up to which all messages have been handled. */
void resolver_tick(struct resolver *resolver, uint64_t time);

uint64_t resolver_wall_time(const struct resolver *resolver, uint64_t message_time);
struct resolver_totals resolver_totals(const struct resolver *resolver);
