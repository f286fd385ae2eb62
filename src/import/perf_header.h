/* What a perf.data says of its machine, events and binaries. Every byte of it is untrusted. */
#pragma once

#include <xprof/arch/arch.h>
#include <xprof/base/buffer.h>
#include <xprof/base/error.h>
#include <xprof/base/intern.h>
#include <xprof/base/map.h>
#include <xprof/stream/perf_record.h>

struct perf_file_event {
	struct perf_event_attr attr;
	const char *name; /* NULL if the file has none */
	uint32_t source;  /* 0 until it is announced */
	uint64_t lost;
	uint64_t throttled_at;
};

/* An empty one is all zeroes but for arch. */
struct perf_header {
	struct arena strings;
	VEC(struct perf_file_event) events;
	struct map event_ids; /* to an index plus one */
	struct intern paths;
	VEC(struct build_id) build_ids; /* in the order of the paths */
	const char *host, *release, *architecture, *cpu_model, *command; /* NULL if unknown */
	const struct arch *arch;
	uint32_t cpus;
	uint64_t last_sample_time; /* 0 if unknown, as is the next */
	uint64_t wall_offset;
	bool is_folder;
};

MUST_CHECK struct error *perf_header_add_event(struct perf_header *header, struct cursor attr,
					       struct cursor ids);

/* One build id record, from after its header. */
MUST_CHECK struct error *perf_header_add_build_id(struct perf_header *header, uint16_t misc,
						  struct cursor body);

/* A feature that xprof has no use for, or that is malformed, is passed over. */
MUST_CHECK struct error *perf_header_add_feature(struct perf_header *header, uint64_t feature,
						 struct cursor body);
bool perf_feature_is_wanted(uint64_t feature);

struct perf_file_event *perf_header_event_by_id(const struct perf_header *header, uint64_t id);

/* The event that a kernel's record belongs to, and for any but a sample its time. NULL: none. */
struct perf_file_event *perf_header_identify(const struct perf_header *header,
					     const struct perf_event_header *record,
					     struct cursor body, uint64_t *time);

/* Of size 0 if the file lists none. */
struct build_id perf_header_build_id(const struct perf_header *header, const char *path);

void perf_header_deinit(struct perf_header *header);
