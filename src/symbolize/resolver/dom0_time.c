/* Scales dom0's timer samples, an interval at a time, to Xen's runstate times. */
#include "dom0_time.h"

#include <xprof/stream/message.h>

/* A tick stands for the ones that were missed beside it, but not for more than this in all. */
#define MAX_STRETCH 4
/* How much is kept for later samples, as those of one interval are few or many by chance. */
#define CARRIED_PERIODS 32
#define MAX_CARRIED (500 * NS_PER_MS)
#define WRITE_INTERVAL NS_PER_S
/* Samples and counts wait no longer than this for each other. */
#define MAX_DELAY (2 * NS_PER_S)

void dom0_time_deinit(struct dom0_time *dom0)
{
	vec_each(vcpu, &dom0->vcpus) {
		vec_deinit(&vcpu->samples);
		vec_deinit(&vcpu->intervals);
	}
	vec_deinit(&dom0->vcpus);
}

static void write_sample(struct dom0_time *dom0, struct dom0_vcpu *vcpu, struct held_sample held)
{
	held.sample.weight = (uint64_t)((double)held.sample.weight * vcpu->scale[held.activity]);
	held.sample.weight = MAX(held.sample.weight, 1);
	vcpu->balance[held.activity] -= (int64_t)held.sample.weight;
	writer_add_sample(dom0->writer, &held.sample);
}

static void write_samples(struct dom0_time *dom0, struct dom0_vcpu *vcpu, size_t count)
{
	if (!count)
		return;
	for (size_t i = 0; i < count; i++)
		write_sample(dom0, vcpu, vcpu->samples.data[i]);
	vcpu->samples.len -= count;
	dom0->held -= count;
	memmove(vcpu->samples.data, vcpu->samples.data + count,
		vcpu->samples.len * sizeof(*vcpu->samples.data));
}

/* A vCPU that -C left out has no samples, and its time is no part of the profile. */
static void write_off(struct dom0_time *dom0, struct dom0_vcpu *vcpu, uint64_t carried)
{
	if (vcpu->is_sampled && vcpu->balance[ACTIVITY_BUSY] > (int64_t)carried)
		dom0->unsampled_ns += (uint64_t)vcpu->balance[ACTIVITY_BUSY] - carried;
	for (enum dom0_activity activity = 0; activity < ACTIVITY_COUNT; activity++)
		vcpu->balance[activity] = MIN(vcpu->balance[activity], (int64_t)carried);
}

static void weigh_interval(struct dom0_time *dom0, struct dom0_vcpu *vcpu,
			   const struct vcpu_time *interval)
{
	uint64_t ticks[ACTIVITY_COUNT] = { 0 };
	size_t count = 0;

	for (; count < vcpu->samples.len; count++) {
		const struct held_sample *held = &vcpu->samples.data[count];

		if (held->sample.time > interval->time)
			break;
		ticks[held->activity] += held->sample.weight;
	}

	/* One tick more or less in an interval is no sign of a missed one. */
	uint64_t ticked = ticks[ACTIVITY_BUSY] + ticks[ACTIVITY_IDLE] + dom0->period;
	double stretch =
		(double)(interval->running_ns + interval->blocked_ns) / (double)MAX(ticked, 1);

	stretch = MIN(MAX(stretch, 1), MAX_STRETCH);
	vcpu->balance[ACTIVITY_BUSY] += (int64_t)interval->running_ns;
	vcpu->balance[ACTIVITY_IDLE] += (int64_t)interval->blocked_ns;
	for (enum dom0_activity activity = 0; activity < ACTIVITY_COUNT; activity++)
		if (ticks[activity])
			vcpu->scale[activity] =
				MIN(stretch, (double)MAX(vcpu->balance[activity], 0) /
						     (double)ticks[activity]);
	if (!interval->domain)
		vcpu->scale[ACTIVITY_IDLE] = MIN(vcpu->scale[ACTIVITY_IDLE], 1);
	write_samples(dom0, vcpu, count);
	write_off(dom0, vcpu,
		  MAX(MIN(CARRIED_PERIODS * dom0->period, MAX_CARRIED), 2 * dom0->period));
}

static void add_up(struct vcpu_time *sum, const struct vcpu_time *interval)
{
	struct vcpu_time before = *sum;

	*sum = *interval;
	sum->running_ns += before.running_ns;
	sum->waiting_ns += before.waiting_ns;
	sum->blocked_ns += before.blocked_ns;
	sum->clock_stepped_back |= before.clock_stepped_back;
}

static void settle(struct dom0_time *dom0, struct dom0_vcpu *vcpu, uint64_t time)
{
	size_t count = 0;

	for (; count < vcpu->intervals.len && vcpu->intervals.data[count].time <= time; count++) {
		weigh_interval(dom0, vcpu, &vcpu->intervals.data[count]);
		add_up(&vcpu->unwritten, &vcpu->intervals.data[count]);
	}
	if (!count)
		return;
	vcpu->intervals.len -= count;
	memmove(vcpu->intervals.data, vcpu->intervals.data + count,
		vcpu->intervals.len * sizeof(*vcpu->intervals.data));
}

static void write_times(struct dom0_time *dom0)
{
	uint64_t time = 0;

	vec_each(vcpu, &dom0->vcpus) {
		time = MAX(time, vcpu->unwritten.time);
		if (vcpu->unwritten.domain)
			writer_add_vcpu_time(dom0->writer, &vcpu->unwritten);
		vcpu->unwritten = (struct vcpu_time){ .time = vcpu->unwritten.time };
	}
	if (dom0->unsampled_ns)
		writer_add_loss(dom0->writer, &(struct loss){ .time = time,
							      .source = dom0->source,
							      .domain = HOST_DOMAIN,
							      .kind = LOSS_UNSAMPLED,
							      .ns = dom0->unsampled_ns,
							      .reason = UNSAMPLED_HOST_TIMER });
	dom0->unsampled_ns = 0;
}

bool dom0_time_add_interval(struct dom0_time *dom0, const struct vcpu_time *interval)
{
	if (interval->vcpu >= dom0->vcpus.len && !vec_resize(&dom0->vcpus, interval->vcpu + 1))
		return false;

	struct dom0_vcpu *vcpu = &dom0->vcpus.data[interval->vcpu];

	if (!vcpu->is_counted)
		vcpu->scale[ACTIVITY_BUSY] = vcpu->scale[ACTIVITY_IDLE] = 1;
	vcpu->is_counted = true;
	if (interval->time - dom0->written_at >= WRITE_INTERVAL) {
		dom0->written_at = interval->time;
		write_times(dom0);
	}
	settle(dom0, vcpu, interval->time - (dom0->source ? MAX_DELAY : 0));
	return vec_push(&vcpu->intervals, *interval);
}

void dom0_time_hold(struct dom0_time *dom0, uint32_t index, const struct held_sample *held)
{
	struct dom0_vcpu *vcpu = &dom0->vcpus.data[index];

	vcpu->is_sampled = true;
	settle(dom0, vcpu, held->sample.time - 1);
	if (vcpu->samples.len &&
	    vcpu->samples.data[0].sample.time + MAX_DELAY < held->sample.time) {
		/* That ticks were missed in the last interval says nothing of so many more. */
		for (enum dom0_activity activity = 0; activity < ACTIVITY_COUNT; activity++)
			vcpu->scale[activity] = MIN(vcpu->scale[activity], 1);
		write_samples(dom0, vcpu, vcpu->samples.len);
	}
	if (vec_push(&vcpu->samples, *held))
		dom0->held++;
	else
		write_sample(dom0, vcpu, *held);
}

void dom0_time_flush(struct dom0_time *dom0)
{
	vec_each(vcpu, &dom0->vcpus) {
		settle(dom0, vcpu, UINT64_MAX);
		write_samples(dom0, vcpu, vcpu->samples.len);
		write_off(dom0, vcpu, 0);
	}
	write_times(dom0);
}

void dom0_time_drop_samples(struct dom0_time *dom0)
{
	vec_each(vcpu, &dom0->vcpus)
		vcpu->samples.len = 0;
	dom0->held = 0;
}
