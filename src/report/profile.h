/*
 * The sums that every format is written from. Ids count from 1 and hold across parts and inputs.
 * Strings are interned, so equal strings are equal pointers. A structure that is interned is
 * compared as bytes, and must have no padding.
 */
#pragma once

#include <xprof/base/intern.h>
#include <xprof/base/map.h>
#include <xprof/report/report.h>

#include "match.h"

/* Of unsampled weight, and in a flame graph of a domain, a command or the mark of a cut. */
#define NO_LAYER LAYER_COUNT

#define OWN_COST_NAME "[xprof]"

/* A figure from fewer samples than this is uncertain by a third or more, and is marked. */
#define FEW_SAMPLES 10

/* Sums stop at UINT64_MAX, and a warning says so. */
struct tally {
	uint64_t samples;
	uint64_t weight;
};

static inline void tally_add(struct tally *sum, struct tally more)
{
	sum->samples += more.samples;
	sum->weight = saturating_add(sum->weight, more.weight);
}

/* Unsampled weight has no samples. */
static inline bool tally_is_empty(struct tally tally)
{
	return !tally.samples && !tally.weight;
}

static inline double percent_of(uint64_t part, uint64_t whole)
{
	return whole ? 100.0 * (double)part / (double)whole : 0;
}

struct recording {
	struct machine_def machine;
	const char *public_command; /* without what a report must not pass on */
	uint64_t end_time;
	uint64_t recorded_ns;	/* in the window, without the gaps between segments */
	const char *folder;	/* the input, if it is made of segments; or NULL */
	uint64_t segments;	/* those that were read */
	string_vec only_images; /* opcontrol's --image, in a profile by application */
};

/* Interned. A domain id that is used again is another domain. On two hosts, one has two accounts.
 */
struct domain {
	const char *name;
	const char *uuid;
	uint32_t domid;
	uint32_t is_guest;
};

/* From the trace only. */
struct wakeup_summary {
	uint64_t count;
	uint64_t median_ns, p99_ns;
	struct slowest_wakeups slowest;
};

struct vcpu_account {
	uint32_t vcpu;
	uint64_t running_ns, waiting_ns, blocked_ns;
	blame_vec waited_for; /* the heaviest first; they add up to waiting_ns */
	struct wakeup_summary wakeups;
};

struct settings_change {
	uint64_t time;
	struct sched_settings settings;
};

/* Interned. A guest, and the device of it that a backend works on. */
struct service {
	const char *name, *device; /* "" if unknown */
	uint32_t domid;
	uint32_t account; /* 0 if the guest was not profiled */
};

/* CPU time. */
struct guest_cost {
	uint64_t own_ns, xen_ns, backends_ns;
};

/* What is known of a domain on one host, besides its samples. */
struct account {
	const char *host;
	uint32_t domain;
	uint32_t kind;
	bool passes_filter;
	bool has_untraced_times;
	bool clock_stepped_back;
	VEC(struct vcpu_account) vcpus;

	/* The sums of its vCPUs. */
	uint64_t running_ns, waiting_ns, blocked_ns;
	blame_vec waited_for;
	uint32_t waited_cpu; /* the one physical CPU that others held from it, or NO_NUMBER */

	VEC(struct settings_change) settings; /* in order of time */
	uint64_t started_at, ended_at;	      /* 0 unless that was in the window */
	uint32_t ending;		      /* an enum lifecycle; 0 if it did not end */

	uint32_t role;	/* a domain_role, or 0 */
	u32_vec serves; /* with a role: ids of services, by domid */
	struct guest_cost cost;
};

static inline uint64_t account_time(const struct account *account)
{
	return saturating_add(saturating_add(account->running_ns, account->waiting_ns),
			      account->blocked_ns);
}

/* Its strings are safe on a terminal. */
struct finding {
	const char *kind, *text, *command;
	uint32_t account;
	uint64_t cost_ns;
};

/* Interned. */
struct profile_image {
	const char *name;
	const char *path;
	const char *build_id;
	const struct reason *why_unnamed;
	uint32_t layer;
	uint32_t recording;
	uint32_t domain;
	uint32_t word_size;
	uint32_t placement;
	uint32_t flags;
};

/* Interned. */
struct function {
	const char *symbol;	 /* demangled; NULL if unknown. What is shown is function_label. */
	const char *linkage;	 /* as the image has it; NULL without a symbol from an image */
	uint64_t address;	 /* as symbol_address gives it, if there is a linkage name */
	const char *declared_at; /* instead, if it is inlined; or NULL */
	const char *aliases;	 /* as in a function_name */
	const char *file; /* with line, only in a profile that is sorted by srcline; or NULL */
	const struct reason *no_line; /* why, if lines or inlines are wanted and there are none */
	uint64_t offset;	      /* in the image, if addresses or sites are wanted; or 0 */
	uint32_t line;
	uint16_t is_inlined;
	uint16_t is_unnamed; /* its symbol is only its place: gzip+0x4a10 */
	uint32_t image;
	uint32_t layer;
};

struct source_line {
	const char *file; /* NULL if unknown */
	uint32_t line;
};

/* Where a function lies. Its lines are known only if the request wants them. */
struct function_site {
	uint64_t start;	  /* its offset in the image; 0 if it has no name */
	uint64_t address; /* of that offset, as the file has it */
	struct source_line first_line;
	struct source_line line; /* of the function's offset, if the request wants addresses */
	bool is_known;
};

/* An image or an application, in whichever domain or recording. */
struct binary {
	const char *name;
	const char *path; /* "" if there is none */
};

/* A node of the call tree. Without stacks, every node is a root. */
struct node {
	uint32_t caller; /* a lower id, or 0 */
	uint32_t function;
};

/* Interned. Numbers that the request does not sort by are NO_NUMBER, so that they merge. */
struct context {
	const char *comm; /* NULL if unknown */
	uint32_t table;
	uint32_t account;
	uint32_t pid, tid, cpu, vcpu;
	uint32_t stream;
	uint32_t cut_in;  /* the image of the outermost frame, if the stack is cut; or 0 */
	uint32_t cut;	  /* a cut_reason */
	uint32_t service; /* or 0 */
	uint16_t is_unsampled;
	uint16_t wait;	 /* a wait_kind */
	uint16_t is_own; /* the recorder's own cost */
	uint16_t has_physical_cpu;
};

/* The samples that pass the filter and are not idle, for one context and stack. */
struct entry {
	uint32_t context;
	uint32_t node;
	struct tally tally;
};

struct loss_sum {
	uint64_t count;
	uint64_t ns;
};

/* One source of one recording: it has one rate. Counts the samples that became entries. */
struct stream {
	uint32_t table, recording;
	uint32_t first_alike; /* the first of any recording that was set up in the same way */
	const char *source;
	uint32_t flags, stack_bytes; /* the source's */
	bool counts_time;
	uint64_t period;
	/* Of all that are alike, in the first of them. The last has kinds from later releases. */
	struct loss_sum losses[LOSS_KIND_COUNT + 1];
	struct tally tally;
	uint64_t each; /* the weight of every sample, unless it is uneven */
	bool is_uneven;
};

/* In the cell of a CPU, it keeps one of Xen's apart from dom0's vCPU of that number. */
#define PHYSICAL_CPU_MARK (UINT64_C(1) << 32)

/* What a row has for one sort key. */
struct cell {
	const char *text; /* NULL: a number, or unknown */
	uint64_t number;  /* a domain's id in the profile, a layer, a pid... */
};

struct row {
	const struct cell *cells; /* in the order of the profile's sort keys */
	struct tally tally;
	struct tally with_callees; /* only if the request asks for children */
	const char *operand; /* among the callers of a VM exit, such as "port 0x80"; or NULL */
};

typedef VEC(struct row) row_vec;

/* The callers or the callees of a function. */
struct relatives {
	struct tally total;  /* the samples that have it in their stack */
	struct tally at_end; /* those in which it is the outermost, or the innermost, frame */
	row_vec rows;	     /* heaviest first */
};

struct table {
	const char *event;
	const char *unit;
	VEC(const char *) sources;
	bool passes_filter;
	bool has_guest_samples;
	bool is_off_cpu;
	struct tally shown;	  /* passes the filter and is not idle */
	struct tally own;	  /* the part of that which is the recorder's own cost */
	struct tally idle;	  /* passes the filter */
	struct tally whole;	  /* is not idle */
	struct tally without_cpu; /* is kept out only by --cpu, and has no CPU */
	uint64_t unsampled;	  /* the part of the shown weight that no sample stands for */
	uint64_t undivided; /* short tasks' unsampled weight, which the filter left out whole */
	uint64_t lost;	    /* samples */
	bool has_stacks;
	row_vec rows; /* heaviest first */
	struct relatives relatives[RELATION_COUNT];
};

/* Interned. Waits that hold threads up. */
struct stall {
	const char *comm; /* NULL if unknown */
	uint32_t account;
	uint32_t wait;		/* a wait_kind */
	uint32_t function;	/* that asked for a lock; or 0 */
	uint32_t lock_function; /* that it called for that; or 0 */
	uint32_t only_if_brief; /* an idle thread waits there too */
	uint32_t unused;
};

/* Interned. */
struct unsampled_key {
	uint32_t stream, account, reason;
};

struct timed_sample {
	uint64_t time, weight;
	uint32_t entry;
};

/* Interned. A domain in one table; its waiting is in none, and has table 0. */
struct track {
	uint32_t table, account;
};

enum series_kind {
	SERIES_OF_ENTRIES, /* its subjects are entries; those of the others are tracks */
	SERIES_OF_WORK,	   /* instead of the first, for intervals */
	SERIES_OF_WAITS,   /* a weight is the time that vCPUs waited for a CPU */
	SERIES_OF_LOSSES,  /* lost samples, and as a weight the time that the event was throttled */
	SERIES_COUNT,
};

/* What one subject has in one bucket of time. */
struct time_cell {
	uint32_t subject, bucket;
	struct tally tally;
};

struct series {
	VEC(struct time_cell) cells;
	struct map cell_ids; /* by subject and bucket */
};

/* Intervals that are this long begin at whole seconds. */
#define WHOLE_SECONDS_FROM (10 * NS_PER_S)

/* Has samples, or buckets, or nothing, as the request asks. */
struct timeline {
	VEC(struct timed_sample) samples;
	uint64_t start, bucket_ns;
	bool is_fine; /* its buckets are shorter than the page needs to show it whole */
	struct series series[SERIES_COUNT];
	struct intern tracks;
	VEC(struct span) recorded; /* when the recorder ran */
};

/* In a VEC, id - 1 is the index. */
struct profile {
	const struct report_request *request;
	struct sort_order sort;
	struct span window;
	uint32_t filters_matched; /* the kinds that some sample got past */
	bool has_guests;
	bool is_on_xen;		/* then the CPUs of dom0's samples are its vCPUs */
	bool has_physical_cpus; /* those of guests' samples */
	bool keeps_stacks;
	bool opens_own; /* the recorder's own cost is asked for, so it has rows and warnings */
	bool folds_own; /* it is one row */
	bool is_damaged, is_unfinished;

	struct intern strings;
	VEC(struct recording) recordings;
	struct intern domains;
	VEC(const char *) domain_labels;
	VEC(struct account) accounts;
	u32_vec account_order; /* ids of those that pass the filter, by host and domain */
	struct intern services;
	VEC(const char *) service_labels;
	struct intern images;
	VEC(const char *) image_labels;
	struct intern functions;
	struct map namesake_labels;    /* by a function's pointer, where its symbol will not do */
	VEC(const char *) line_labels; /* by function; NULL if it has no line */
	VEC(struct node) nodes;
	struct intern contexts;
	VEC(struct entry) entries;
	VEC(struct stream) streams;
	VEC(struct table) tables;
	u32_vec table_order; /* ids of those that pass the filter, the guests' first */
	struct intern row_cells;
	struct timeline timeline;

	/* For a format that is by application. */
	VEC(struct function_site) sites; /* by function, for those of entries */
	u64_vec periods;		 /* by entry: the weight of each sample, or 0 if uneven */
	VEC(struct binary) programs;	 /* by context; without a name if it is no process */
	VEC(struct binary) guest_applications; /* by domain, and then by layer */
	struct profile *baseline;	       /* or NULL */
	struct crosstab *crosstab;

	struct intern reasons;
	struct intern unsampled_keys;
	u64_vec unsampled_weights; /* by those keys */
	struct intern stalls;
	VEC(struct tally) stall_tallies; /* by those */
	struct intern notes;
	warning_vec warnings;
	VEC(struct finding) findings; /* the costliest first */
};

#define BY_ID(vec, id) (&(vec).data[(id)-1])

#define DEFINE_LOOKUP(name, tag)                                                                   \
	static inline const struct tag *profile_##name(const struct profile *profile, uint32_t id) \
	{                                                                                          \
		return intern_get(&profile->name##s, id);                                          \
	}
DEFINE_LOOKUP(domain, domain)
DEFINE_LOOKUP(image, profile_image)
DEFINE_LOOKUP(function, function)
DEFINE_LOOKUP(context, context)
DEFINE_LOOKUP(service, service)
DEFINE_LOOKUP(stall, stall)

/* A gap in the middle of a stack has a frame of its own. */
static inline bool lacks_root(const struct context *context)
{
	return context->cut_in && !cut_is_inside(context->cut);
}

static inline struct function_name function_name_of(const struct function *function)
{
	return (struct function_name){ function->symbol, function->linkage, function->address,
				       function->declared_at, function->aliases };
}

/* Its name, with what tells it from others of that name; NULL if unknown. */
static inline const char *function_label(const struct profile *profile,
					 const struct function *function)
{
	return map_get_pointer(&profile->namesake_labels, (uintptr_t)function) ?: function->symbol;
}

/* The innermost one. */
static inline const struct function *entry_function(const struct profile *profile,
						    const struct entry *entry)
{
	return profile_function(profile, BY_ID(profile->nodes, entry->node)->function);
}

static inline const struct recording *entry_recording(const struct profile *profile,
						      const struct entry *entry)
{
	const uint32_t stream = profile_context(profile, entry->context)->stream;

	return BY_ID(profile->recordings, BY_ID(profile->streams, stream)->recording);
}

static inline uint32_t context_domain(const struct profile *profile, const struct context *context)
{
	return BY_ID(profile->accounts, context->account)->domain;
}

/* Without Xen, a report shows neither domains nor the layer xen. */
static inline bool profile_has_domains(const struct profile *profile)
{
	return profile->is_on_xen || profile->has_guests;
}

bool table_has_source(const struct table *table, const char *name);

/* The trace's tables tell why a guest left its own code, and are no profile of that code. */
bool table_is_trace(const struct table *table);

/* A trace counts, and does not estimate. */
static inline bool has_few_samples(const struct table *table, struct tally tally)
{
	return tally.samples && tally.samples < FEW_SAMPLES && !table_is_trace(table);
}

/* Xen counts all three states of dom0's vCPUs, and only the running time of a guest's. */
static inline bool account_is_sampled(const struct account *account)
{
	return account->has_untraced_times && account->kind != DOMAIN_HOST;
}

/* Replaces *string with the profile's own copy. */
MUST_CHECK struct error *profile_keep(struct profile *profile, const char **string);
MUST_CHECK struct error *profile_keep_buffer(struct profile *profile, struct buffer *text,
					     const char **out);

MUST_CHECK struct error *profile_keep_reason(struct profile *profile, const struct reason *reason,
					     const struct reason **out);

bool profile_sorts_by(const struct profile *profile, enum sort_key key);

/* The time that was both recorded and asked for. */
struct span profile_span(const struct profile *profile);

/*
 * By id, which functions and contexts the entries use. Others may belong to samples that the filter
 * kept out, and must not get into a file for someone else. NULL if memory ran out; free them.
 */
MUST_CHECK bool *profile_used_functions(const struct profile *profile);
MUST_CHECK bool *profile_used_contexts(const struct profile *profile);

/* For a format that holds one table: its id, or 0 if there is none. */
uint32_t profile_main_table(const struct profile *profile);
