/*
 * Makes dom0's timer samples add up to Xen's count. The timer misses ticks while dom0 is inside
 * Xen, and goes on while Xen runs another domain. So samples are held until the count for their
 * interval has come, and weighed then. What they cannot stand for is recorded as unsampled.
 */
#pragma once

#include <xprof/base/vec.h>
#include <xprof/stream/writer.h>

enum dom0_activity {
	ACTIVITY_BUSY,
	ACTIVITY_IDLE,
	ACTIVITY_COUNT,
};

struct held_sample {
	struct sample sample;
	enum dom0_activity activity;
};

struct dom0_vcpu {
	VEC(struct held_sample) samples; /* in order of time, as are the intervals */
	VEC(struct vcpu_time) intervals;
	struct vcpu_time unwritten;
	/* Counted, less what samples stand for. Negative after samples had to go ahead of it. */
	int64_t balance[ACTIVITY_COUNT];
	double scale[ACTIVITY_COUNT]; /* of the last weights to the timer's period */
	bool is_counted, is_sampled;
};

/* Times are the recording's. Set the first field, and zero the rest. */
struct dom0_time {
	struct writer *writer;
	uint32_t source; /* the timer's; 0 if there is none */
	uint64_t period;
	VEC(struct dom0_vcpu) vcpus;
	size_t held;
	uint64_t unsampled_ns, written_at;
};

void dom0_time_deinit(struct dom0_time *dom0);

MUST_CHECK bool dom0_time_add_interval(struct dom0_time *dom0, const struct vcpu_time *interval);

static inline bool dom0_time_weighs(const struct dom0_time *dom0, uint32_t source, uint32_t vcpu)
{
	return source == dom0->source && vcpu < dom0->vcpus.len &&
	       dom0->vcpus.data[vcpu].is_counted;
}

/* For a sample that it weighs. */
void dom0_time_hold(struct dom0_time *dom0, uint32_t index, const struct held_sample *held);

/* Writes all that is held. Its ids hold only within the writer's part. */
void dom0_time_flush(struct dom0_time *dom0);

/* For a part that could not be written. */
void dom0_time_drop_samples(struct dom0_time *dom0);
