/* Reads the clocks and states of a guest's vCPUs, and sends how each spent its time. */
#include "clocks.h"

#include "sched/source.h"

#define VCPUS_PER_BATCH 64
#define READS_REMEMBERED 16

struct error *clocks_batch_init(struct xen_batch *batch, const struct xen_handles *handles)
{
	return xen_batch_init(batch, handles, 1 + VCPUS_PER_BATCH, 0);
}

static void advance(struct guest_clocks *clocks, struct vcpu_clock *vcpu,
		    const struct xen_domctl_getvcpuinfo *info, bool stopped)
{
	const uint64_t ran = info->cpu_time - MIN(info->cpu_time, vcpu->cpu_time);
	const uint64_t elapsed = clocks->seen_at - vcpu->read_at;
	const uint64_t unseen = elapsed - MIN(elapsed, clocks->slept - vcpu->slept);
	const bool runnable = info->online && !info->blocked && !stopped;

	vcpu->stepped_back |= info->cpu_time + MAX_CLOCK_SKEW < vcpu->cpu_time;
	vcpu->read_at = clocks->seen_at;
	vcpu->slept = clocks->slept;
	vcpu->cpu = info->cpu;
	vcpu->cpu_time += ran;
	vcpu->running += ran;
	vcpu->unsampled += ran;
	if (info->online || ran) {
		vcpu->elapsed += elapsed;
		vcpu->seen_blocked += runnable ? elapsed - unseen : elapsed;
	}
	vcpu->seen_waiting += runnable && !info->running ? unseen : 0;
	if (!runnable || !info->running)
		vcpu->sleeps = !runnable;
	if (runnable)
		clocks->waiting_share +=
			(!info->running - clocks->waiting_share) / READS_REMEMBERED;

	clocks->cpu_time += ran;
	clocks->online -= vcpu->online;
	clocks->busy -= vcpu->busy;
	vcpu->online = info->online;
	/* A blocked vCPU shows only its idle loop: its time waits for a poll that finds it at work.
	 */
	vcpu->busy = runnable && vcpu->unsampled;
	clocks->online += vcpu->online;
	clocks->busy += vcpu->busy;
}

static void advance_asleep(struct guest_clocks *clocks, struct vcpu_clock *vcpu)
{
	advance(clocks, vcpu,
		&(struct xen_domctl_getvcpuinfo){ .online = vcpu->online,
						  .blocked = true,
						  .cpu_time = vcpu->cpu_time,
						  .cpu = vcpu->cpu },
		true);
}

/* Reads as many of the turn's vCPUs as fit in a batch, and moves its first past them. */
static bool read_some(struct guest_clocks *clocks, struct xen_batch *batch, struct vcpu_turn *turn,
		      struct domain_info *domain)
{
	const struct domain_key *key = &clocks->guest->key;
	struct xen_domctl *calls[VCPUS_PER_BATCH];
	uint32_t indexes[VCPUS_PER_BATCH];
	size_t count = 0;

	xen_batch_clear(batch);

	const struct xen_domctl *whole =
		xen_batch_domctl(batch, XEN_DOMCTL_getdomaininfo, key->domid);

	for (; turn->first < clocks->vcpus.len && count < VCPUS_PER_BATCH;
	     turn->first += turn->step) {
		struct vcpu_clock *vcpu = &clocks->vcpus.data[turn->first];

		if (!vcpu->online && !clocks->was_plugged) {
			advance_asleep(clocks, vcpu);
			continue;
		}
		calls[count] = xen_batch_domctl(batch, XEN_DOMCTL_getvcpuinfo, key->domid);
		calls[count]->u.getvcpuinfo.vcpu = indexes[count] = turn->first;
		count++;
	}

	const uint64_t began = monotonic_ns();

	xen_batch_run(batch);
	clocks->seen_at = monotonic_ns();
	clocks->met_lock =
		host_budget_time_calls(&clocks->xen->budget, batch->count, clocks->seen_at - began);
	*domain = domain_info_at(batch->handles, &whole->u.getdomaininfo, 0);
	if (xen_batch_errno(batch, whole) || !domain_key_describes(key, domain))
		return false;
	for (size_t i = 0; i < count; i++) {
		struct vcpu_clock *vcpu = &clocks->vcpus.data[indexes[i]];

		if (xen_batch_errno(batch, calls[i]))
			advance_asleep(clocks, vcpu);
		else
			advance(clocks, vcpu, &calls[i]->u.getvcpuinfo,
				domain->flags & (XEN_DOMINF_paused | XEN_DOMINF_shutdown));
	}
	return true;
}

bool guest_clocks_read(struct guest_clocks *clocks, struct xen_batch *batch, struct vcpu_turn turn)
{
	struct domain_info domain;

	do {
		if (!read_some(clocks, batch, &turn, &domain))
			return false;
	} while (turn.first < clocks->vcpus.len);

	clocks->cpupool = domain.cpupool;
	/* Offline vCPUs are asked for only if they may explain a count or a time that differs. */
	clocks->was_plugged = domain.nr_online_vcpus != clocks->online ||
			      (turn.step == 1 && domain.cpu_time > clocks->cpu_time);
	return true;
}

bool guest_clocks_init(struct guest_clocks *clocks, struct xen *xen, const struct guest *guest,
		       struct xen_batch *batch, bool is_newborn)
{
	const uint64_t now = monotonic_ns();

	*clocks = (struct guest_clocks){
		.xen = xen, .guest = guest, .was_plugged = true, .seen_at = now, .sent_at = now
	};
	if (!vec_resize(&clocks->vcpus, guest->vcpus))
		return false;
	guest_clocks_read(clocks, batch, ALL_VCPUS);
	vec_each(vcpu, &clocks->vcpus) {
		vcpu->read_at = clocks->seen_at;
		vcpu->unsampled = vcpu->elapsed = vcpu->running = is_newborn ? vcpu->cpu_time : 0;
		vcpu->seen_blocked = vcpu->seen_waiting = 0;
		vcpu->sleeps = false;
	}
	return true;
}

void guest_clocks_deinit(struct guest_clocks *clocks)
{
	vec_deinit(&clocks->vcpus);
}

void guest_clocks_see_asleep(struct guest_clocks *clocks, uint64_t now)
{
	clocks->slept += now - MIN(now, clocks->seen_at);
	clocks->seen_at = MAX(now, clocks->seen_at);
}

void guest_clocks_sleep_on(struct guest_clocks *clocks)
{
	vec_each(vcpu, &clocks->vcpus)
		advance_asleep(clocks, vcpu);
}

/* A vCPU that the sampler itself displaced seems as if it waited, so both readings bound that. */
static bool send_time(const struct guest_clocks *clocks, uint32_t index)
{
	const struct vcpu_clock *vcpu = &clocks->vcpus.data[index];
	const uint64_t off = vcpu->elapsed - MIN(vcpu->elapsed, vcpu->running);
	/* A few polls may all find it running. Then the last one that did not has the say. */
	const uint64_t waiting =
		vcpu->seen_blocked || vcpu->sleeps
			? MIN(vcpu->seen_waiting, off - MIN(off, vcpu->seen_blocked))
			: off;
	struct vcpu_time_message message = {
		{ MESSAGE_VCPU_TIME, 0, vcpu->read_at },
		{ .time = vcpu->read_at,
		  .domain = clocks->guest->id,
		  .vcpu = index,
		  .running_ns = vcpu->running,
		  .waiting_ns = waiting,
		  .blocked_ns = off - waiting,
		  .clock_stepped_back = vcpu->stepped_back },
	};

	if (!feed_try(clocks->xen->feed, &message, sizeof(message), NULL))
		return false;
	sched_explain(clocks->xen->sched, clocks->guest->key.domid, &message.vcpu_time);
	return true;
}

void guest_clocks_send_times(struct guest_clocks *clocks)
{
	clocks->sent_at = clocks->seen_at;
	for (uint32_t index = 0; index < clocks->vcpus.len; index++) {
		struct vcpu_clock *vcpu = &clocks->vcpus.data[index];

		if (vcpu->elapsed && !clocks->xen->times_are_traced && !send_time(clocks, index))
			continue; /* It goes with the next. */
		vcpu->elapsed = vcpu->running = vcpu->seen_blocked = vcpu->seen_waiting = 0;
		vcpu->stepped_back = false;
	}
}
