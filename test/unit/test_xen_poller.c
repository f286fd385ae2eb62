/* The vcpu source against a simulated Xen: what it costs, whom it serves, and what it weighs. */
#include <malloc.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <xprof/base/io.h>
#include <xprof/stream/guest_snapshot.h>

#include "simulated_xen.h"
#include "testing.h"

#define RING_BYTES (16U << 20)
#define MAX_VCPUS 32
#define MAX_PERIODS 64

struct seen {
	uint64_t samples, weight, unsampled[UNSAMPLED_REASON_COUNT];
	uint64_t running, waiting, blocked;
	uint64_t counted; /* by Xen */
};

static struct run {
	struct xen_options options;
	struct guest_plan plan;
	uint64_t seconds;
	uint64_t last_guest_ends_at; /* if not 0 */
	void (*at_wake_up)(void);

	struct seen guests[SIMULATED_GUESTS + 1];
	/* Of the first guest: */
	uint64_t by_vcpu[MAX_VCPUS], by_period[MAX_PERIODS];
	uint64_t with_task, with_stack;

	uint64_t rate_notes, heap_bytes;
	double cpu_percent, own_cpu_percent, hypercalls_per_s;
} run;

static void check_near(double value, double truth, double share, int line)
{
	if (value < (1 - share) * truth || value > (1 + share) * truth)
		fail_msg("line %d: %g is not within %g%% of %g", line, value, 100 * share, truth);
}

#define assert_near(value, truth, share) \
	check_near((double)(value), (double)(truth), share, __LINE__)

static int begin(void **state UNUSED)
{
	simulated_reset();
	run = (struct run){ .options = { .sources = XEN_SOURCE_VCPU, .guest_memory = true },
			    .seconds = 20 };
	return 0;
}

static void see_sample(const struct sample_message *sample)
{
	const struct guest_snapshot *snapshot = sample_snapshot(sample);

	run.guests[sample->domain].samples++;
	run.guests[sample->domain].weight += sample->weight;
	if (sample->domain != 1)
		return;
	require(sample->cpu == sample->vcpu);
	run.by_vcpu[sample->vcpu] += sample->weight;
	run.by_period[(sample->addresses[0] - SIMULATED_CODE) % MAX_PERIODS] += sample->weight;
	run.with_task += snapshot && snapshot->has_task;
	run.with_stack += sample_has_guest_stack(sample);
}

static void drain(struct feed *feed, struct ring *ring)
{
	feed_flush(feed);
	for (const struct message *message; (message = ring_peek(ring));) {
		const struct loss *loss = &((const struct loss_message *)message)->loss;
		const struct vcpu_time *time =
			&((const struct vcpu_time_message *)message)->vcpu_time;

		if (message->type == MESSAGE_SAMPLE) {
			see_sample((const struct sample_message *)message);
		} else if (message->type == MESSAGE_LOSS) {
			require(loss->kind == LOSS_UNSAMPLED);
			run.guests[loss->domain].unsampled[loss->reason] += loss->ns;
		} else if (message->type == MESSAGE_VCPU_TIME) {
			run.guests[time->domain].running += time->running_ns;
			run.guests[time->domain].waiting += time->waiting_ns;
			run.guests[time->domain].blocked += time->blocked_ns;
		} else if (message->type == MESSAGE_NOTE) {
			run.rate_notes +=
				note_from_message(message).code == NOTE_GUEST_RATE_NOT_KEPT;
		}
		ring_release(ring, message);
	}
}

static void say_nothing(const char *line)
{
}

static struct error *offer_no_image(void *context UNUSED, const struct xen_guest *guest UNUSED,
				    const char **given UNUSED)
{
	return NULL;
}

static void withdraw_no_image(void *context, const char *path)
{
}

static void count_all(int64_t sign)
{
	for (uint32_t domid = 1; domid <= simulated.count; domid++)
		run.guests[domid].counted += (uint64_t)sign * simulated_domain(domid).cpu_time;
}

/* As the collector's loop does. */
static void poll_until(uint64_t end, const source_vec *sources, struct feed *feed,
		       struct ring *ring)
{
	while (simulated.now < end) {
		uint64_t due = end;

		vec_each(source, sources)
			due = MIN(due, saturating_add((*source)->due, (*source)->slack));
		simulated.now = MAX(simulated.now, due);
		if (run.last_guest_ends_at && simulated.now >= run.last_guest_ends_at) {
			run.last_guest_ends_at = 0;
			simulated.count--;
		}
		simulated.system_calls++;
		spend(WAKE_UP_NS);
		if (run.at_wake_up)
			run.at_wake_up();
		vec_each(source, sources) {
			struct pollfd watched = { (*source)->fd, POLLIN, 0 };

			(*source)->is_readable = watched.fd >= 0 && poll(&watched, 1, 0) > 0;
			if ((*source)->is_readable || (*source)->due <= simulated.now)
				assert_null((*source)->ops->poll(*source));
		}
		drain(feed, ring);
	}
}

static void run_sources(struct xen *xen, struct ring *ring)
{
	const uint64_t length = run.seconds * NS_PER_S;
	source_vec sources = { 0 };
	bool takes_events;

	assert_null(xen_add_sources(xen, &sources, &takes_events));
	count_all(-1);
	simulated.cpu_time = simulated.hypercalls = simulated.system_calls = 0;

	const uint64_t own_time = clock_ns(CLOCK_PROCESS_CPUTIME_ID);

	vec_each(source, &sources)
		assert_null((*source)->ops->start(*source));
	poll_until(simulated.now + length, &sources, xen->feed, ring);
	run.cpu_percent = 100 * (double)simulated.cpu_time / (double)length;
	run.own_cpu_percent =
		100 * (double)(clock_ns(CLOCK_PROCESS_CPUTIME_ID) - own_time) / (double)length;
	run.hypercalls_per_s = (double)simulated.hypercalls / (double)run.seconds;
	run.heap_bytes = mallinfo2().uordblks + mallinfo2().hblkhd;
	count_all(1);
	while (sources.len) {
		struct source *source = sources.data[--sources.len];

		assert_null(source->ops->stop(source));
		source->ops->destroy(source);
	}
	drain(xen->feed, ring);
	vec_deinit(&sources);
}

static uint64_t unsampled_of(const struct seen *seen)
{
	uint64_t sum = 0;

	for (size_t reason = 0; reason < UNSAMPLED_REASON_COUNT; reason++)
		sum += seen->unsampled[reason];
	return sum;
}

/* Whatever else a test asks, each guest's weights must add up to Xen's count. */
static void record(void)
{
	static uint64_t undo_log[XEN_PAGE_BYTES / sizeof(uint64_t)];
	pthread_mutex_t guardian = PTHREAD_MUTEX_INITIALIZER;
	struct ring ring, reader;
	struct feed feed = { .ring = &ring, .doorbell = -1, .tell_user = say_nothing };
	struct xen *xen = calloc(1, sizeof(*xen));
	size_t positions;

	require(xen);
	assert_null(ring_init(&ring, RING_BYTES));
	reader = ring;
	pthread_mutex_lock(&guardian);
	*xen = (struct xen){
		.options = &run.options,
		.feed = &feed,
		.guard = { .undo_log = (void *)undo_log, .alive = &guardian },
		.handles = { .release.domain_info_bytes = sizeof(struct xen_domctl_getdomaininfo),
			     .has_multicall = true },
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	assert_null(xen_choose_guests(
		xen, "all", (struct guest_hooks){ offer_no_image, withdraw_no_image, NULL },
		&positions));
	vec_each(guest, &xen->guests)
		(*guest)->plan.plan = run.plan;
	run_sources(xen, &reader);
	pthread_mutex_unlock(&guardian);
	xen->guard = (struct guard){ 0 };
	xen_destroy(xen);
	feed_deinit(&feed);
	ring_deinit(&ring);

	assert_int_equal(simulated.mapped_pages, 0);
	for (uint32_t domid = 1; domid <= simulated.count; domid++) {
		const struct seen *seen = &run.guests[domid];
		const double whole =
			(double)(simulated.guests[domid].vcpus * run.seconds * NS_PER_S);

		assert_false(simulated.guests[domid].is_paused);
		assert_int_equal(seen->weight + unsampled_of(seen), seen->running);
		assert_near(seen->running, seen->counted, 0.01);
		assert_near(seen->running + seen->waiting + seen->blocked, whole, 0.01);
	}
}

struct group {
	double cost_per_cpu_second, sampled;
};

static struct group group_of(uint32_t first, uint32_t count)
{
	uint64_t cost = 0, counted = 0, weight = 0;

	for (uint32_t domid = first; domid < first + count; domid++) {
		cost += simulated.guests[domid].cost;
		counted += run.guests[domid].counted;
		weight += run.guests[domid].weight;
	}
	return (struct group){ (double)cost * 1e6 / (double)counted,
			       (double)weight / (double)counted };
}

static void record_a_large_host(const char *what)
{
	simulated_add(50, 32, 4, NS_PER_S, NS_PER_S);
	simulated_add(100, 32, 1, NS_PER_S, NS_PER_S);
	simulated_add(150, 32, 2, 8 * NS_PER_MS, NS_PER_MS);
	simulated_add(200, 32, 0, NS_PER_S, 0);
	run.seconds = 30;
	record();

	const struct group groups[] = { group_of(1, 50), group_of(51, 100), group_of(151, 150) };

	print_message("500 guests of 32 vCPUs, %s: %.1f%% of a CPU (and %.2f%% of this one), %.0f "
		      "hypercalls a second, %.1f MB\n",
		      what, run.cpu_percent, run.own_cpu_percent, run.hypercalls_per_s,
		      (double)run.heap_bytes / 1e6);
	for (const struct group *group = groups; group < groups + ARRAY_LEN(groups); group++) {
		print_message(
			"  %.0f us of hypercalls for a second of CPU time, %.1f%% of it sampled\n",
			group->cost_per_cpu_second, 100 * group->sampled);
		assert_near(group->cost_per_cpu_second, groups[1].cost_per_cpu_second, 0.25);
	}
	assert_true(groups[0].sampled > 0.9 && groups[1].sampled > 0.9);
	assert_true(run.cpu_percent > 3.5 && run.cpu_percent < HOST_BUDGET_PERCENT);
	assert_true(run.heap_bytes < 16U << 20);
	/* One that is idle is asked for its vCPUs at the start and at the end. */
	assert_in_range(simulated.guests[500].calls, 1, 4 * 33);
}

static void five_hundred_guests_share_one_budget(void **state UNUSED)
{
	record_a_large_host("without stacks");
	assert_int_equal(simulated.guests[1].pauses, 0);
}

static void they_share_it_with_stacks_too(void **state UNUSED)
{
	run.options.stacks = true;
	run.plan.stack_bytes = 2 * XEN_PAGE_BYTES;
	record_a_large_host("with stacks");
	assert_int_equal(run.with_stack, run.guests[1].samples);
}

static void a_guest_that_ends_between_polls_keeps_its_time(void **state UNUSED)
{
	simulated_add(400, 32, 1, NS_PER_S, NS_PER_S);
	simulated.lock_period = 3001 * NS_PER_US;
	simulated.lock_held_for = 1000 * NS_PER_US;
	run.last_guest_ends_at = SIMULATED_START + 10 * NS_PER_S;
	run.seconds = 11;
	record();
	/* Polls are seconds apart here, and lists at most 750 ms. */
	assert_true(run.guests[400].samples < 10);
	assert_in_range(run.guests[400].weight + unsampled_of(&run.guests[400]), 9250 * NS_PER_MS,
			10100 * NS_PER_MS);
}

static void what_one_guest_cannot_use_goes_to_the_others(void **state UNUSED)
{
	simulated_add(1, 16, 16, NS_PER_S, NS_PER_S);
	simulated_add(1, 1, 1, 5 * NS_PER_MS, NS_PER_MS);
	record();
	assert_near(run.guests[1].samples, DEFAULT_POLL_FREQUENCY * 16 * 20, 0.05);
	assert_near(run.guests[2].samples, DEFAULT_POLL_FREQUENCY * 4, 0.15);
}

/* At about the costs of emulation, where a first poll maps pages for milliseconds. */
static void a_slow_host_spends_its_budget_on_samples(void **state UNUSED)
{
	simulated_add(2, 1, 1, NS_PER_S, NS_PER_S);
	simulated.slowness = 60;
	run.options.stacks = true;
	run.plan.stack_bytes = 4 * XEN_PAGE_BYTES;
	record();

	/* A wake-up, three system calls, six hypercalls, and a vCPU that is stopped and read. */
	const double lone_poll = 60e-9 * (WAKE_UP_NS + 3 * SYSTEM_CALL_NS + 6 * HYPERCALL_NS +
					  STOP_VCPU_NS + CONTEXT_NS);
	const uint64_t samples = run.guests[1].samples + run.guests[2].samples;

	print_message("%.2f%% of a CPU for %.1f samples a second\n", run.cpu_percent,
		      (double)samples / (double)run.seconds);
	assert_true(run.cpu_percent < HOST_BUDGET_PERCENT);
	assert_true((double)samples * lone_poll > 0.045 * (double)run.seconds);
	assert_near(run.guests[1].samples, run.guests[2].samples, 0.1);
}

static void read_slowly(void)
{
	spend(2 * NS_PER_MS);
}

/* The first guess at a poll's cost is what reading the clocks took: here, a tiny part of it. */
static void dear_polls_are_soon_shared_by_cpu_time(void **state UNUSED)
{
	simulated_add(5, 32, 1, NS_PER_S, NS_PER_S);
	simulated_add(5, 1, 1, NS_PER_S, NS_PER_S);
	simulated.around_context = read_slowly;
	record();
	assert_near(group_of(6, 5).cost_per_cpu_second, group_of(1, 5).cost_per_cpu_second, 0.1);
}

static void a_contended_lock_is_left_to_others(void **state UNUSED)
{
	simulated_add(50, 1, 1, NS_PER_S, NS_PER_S);
	record();

	const double undisturbed = run.cpu_percent;

	begin(NULL);
	simulated_add(50, 1, 1, NS_PER_S, NS_PER_S);
	simulated.lock_period = 3001 * NS_PER_US;
	simulated.lock_held_for = 1000 * NS_PER_US;
	record();
	print_message("%.1f%% of a CPU, and %.1f%% beside a program that holds the lock\n",
		      undisturbed, run.cpu_percent);
	assert_true(undisturbed > 4 && undisturbed < HOST_BUDGET_PERCENT);
	assert_true(run.cpu_percent < 0.7 * undisturbed);
	assert_true(group_of(1, 50).sampled > 0.9);
}

static void no_guest_is_paused_while_another_is_destroyed(void **state UNUSED)
{
	simulated_add(1, 1, 1, NS_PER_S, NS_PER_S);
	simulated.slices_from = SIMULATED_START + 5 * NS_PER_S;
	simulated.slices_until = SIMULATED_START + 8 * NS_PER_S;
	run.options.stacks = true;
	run.plan.stack_bytes = XEN_PAGE_BYTES;
	record();
	assert_true(simulated.guests[1].longest_pause < LOCK_SLICE_NS);
	assert_true(group_of(1, 1).sampled > 0.8);
}

static void polls_give_way_to_the_brokers_reads(void **state UNUSED)
{
	const struct budget_claim claim = { .load = 1, .wanted = 1 };
	const struct feed feed = { 0 };
	double shares[2];

	for (uint64_t read_ms = 0; read_ms < 2; read_ms++) {
		struct host_budget budget = { 0 };

		host_budget_init(&budget, &feed, true);
		for (int round = 0; round < 400; round++) {
			const uint64_t began = simulated.now;

			simulated.now += read_ms * NS_PER_MS;
			host_budget_charge_read(&budget, began);
			simulated.now = began + 50 * NS_PER_MS;
			spend(100 * NS_PER_US);
			host_budget_charge_poll(&budget, simulated.now - 100 * NS_PER_US);
		}
		shares[read_ms] = host_budget_divide(&budget, &claim, 1);
	}
	assert_near(shares[0] - shares[1], 0.02, 0.1);
}

static struct {
	int listener, client;
	uint64_t born_at;
} store;

/* It answers the watches, tells of a birth in the tenth second, and ends in the twentieth. */
static void play_xenstored(void)
{
	const uint64_t second = (simulated.now - SIMULATED_START) / NS_PER_S;
	char requests[256];

	if (!second && store.client < 0 &&
	    (store.client = accept(store.listener, NULL, NULL)) >= 0) {
		const ssize_t size = read(store.client, requests, sizeof(requests));

		require(size > 0 && memmem(requests, (size_t)size, "@introduceDomain", 17) &&
			memmem(requests, (size_t)size, "@releaseDomain", 15));
		require(write(store.client, "OK", 2) == 2);
	} else if (second == 10 && !store.born_at) {
		assert_in_range(simulated.lists, 15, 30);
		store.born_at = simulated.now;
		simulated_add(1, 1, 1, NS_PER_S, NS_PER_S);
		require(write(store.client, "@", 1) == 1);
	} else if (store.born_at && store.client >= 0) {
		require(simulated.guests[2].calls); /* in the same wake-up */
		if (second == 20) {
			close_fd(&store.client);
			close_fd(&store.listener);
			simulated.lists = 0;
			simulated.count--;
		}
	}
}

static void busy_guests_are_listed_seldom_while_xenstored_tells_of_changes(void **state UNUSED)
{
	char folder[] = "/tmp/xprof-store-XXXXXX";
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	require(mkdtemp(folder));
	snprintf(address.sun_path, sizeof(address.sun_path), "%s/socket", folder);
	store.client = -1;
	store.listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
	require(bind(store.listener, (const struct sockaddr *)&address, sizeof(address)) == 0 &&
		listen(store.listener, 1) == 0);
	simulated.store_socket = address.sun_path;
	simulated_add(1, 1, 1, NS_PER_S, NS_PER_S);
	run.at_wake_up = play_xenstored;
	run.seconds = 30;
	record();
	unlink(address.sun_path);
	rmdir(folder);
	assert_in_range(simulated.lists, 85, 115);
}

static uint64_t samples_beside_a_rival(uint32_t scheduler, uint64_t frequency)
{
	begin(NULL);
	simulated_add(2, 1, 1, NS_PER_S, NS_PER_S);
	simulated.guests[1].has_rival = true;
	simulated.scheduler = scheduler;
	run.options.guest_frequency = frequency;
	run.seconds = 100;
	record();
	assert_near(run.guests[2].samples, 100 * (frequency ?: DEFAULT_POLL_FREQUENCY), 0.05);
	return run.guests[1].samples;
}

static void credit_is_seldom_made_to_boost_a_guest_that_has_a_rival(void **state UNUSED)
{
	assert_in_range(samples_beside_a_rival(XEN_SCHEDULER_CREDIT, 0), 150, 270);
	assert_true(group_of(1, 1).sampled > 0.95);
	assert_near(samples_beside_a_rival(XEN_SCHEDULER_CREDIT, 50), 5000, 0.05);
	assert_near(samples_beside_a_rival(XEN_SCHEDULER_CREDIT2, 0), 100 * DEFAULT_POLL_FREQUENCY,
		    0.05);
}

static void rare_polls_invent_no_waiting(void **state UNUSED)
{
	simulated_add(1, 4, 4, 10 * NS_PER_MS, 7 * NS_PER_MS);
	run.options.guest_frequency = 2;
	run.seconds = 200;
	record();
	assert_in_range(run.guests[1].waiting, 0, run.guests[1].running / 100);
}

static void idle_guests_cost_only_the_list(void **state UNUSED)
{
	simulated_add(30, 4, 0, NS_PER_S, 0);
	run.seconds = 100;
	record();
	assert_true(run.hypercalls_per_s < 20);
	assert_int_equal(run.guests[1].waiting, 0);
}

static void a_burst_after_a_long_rest_has_its_own_weight(void **state UNUSED)
{
	const uint64_t burst = 100 * NS_PER_MS;

	simulated_add(1, 1, 1, 30 * NS_PER_S, burst);
	run.seconds = 30 * 50 + 1;
	record();
	for (size_t period = 0; period < 50; period++)
		assert_near(run.by_period[period], burst, 0.1);
	assert_true(run.hypercalls_per_s < DEFAULT_POLL_FREQUENCY);
}

static void a_burst_that_is_missed_is_not_given_to_the_next(void **state UNUSED)
{
	const uint64_t burst = 30 * NS_PER_MS;

	simulated_add(1, 1, 1, 12 * NS_PER_S, burst);
	run.seconds = 12 * 60 + 1;
	record();
	for (size_t period = 0; period < 60; period++)
		assert_in_range(run.by_period[period], 0, burst + 10 * NS_PER_MS);
	assert_int_equal(run.guests[1].unsampled[UNSAMPLED_BURSTS], unsampled_of(&run.guests[1]));
}

static void short_bursts_that_recur_are_polled_at_the_full_rate(void **state UNUSED)
{
	simulated_add(1, 1, 1, 3 * NS_PER_S, 25 * NS_PER_MS);
	run.seconds = 151;
	record();
	assert_true(group_of(1, 1).sampled > 0.95);
	assert_in_range(run.guests[1].samples, 50 * 4, 50 * 6);
}

static void many_vcpus_are_paused_for_a_few_at_a_time(void **state UNUSED)
{
	const struct simulated_guest *guest = &simulated.guests[1];

	simulated_add(1, 32, 32, NS_PER_S, NS_PER_S);
	run.options.stacks = true;
	run.plan.stack_bytes = 4 * XEN_PAGE_BYTES;
	record();
	assert_in_range(run.guests[1].samples, 3 * guest->pauses, 4 * guest->pauses);
	assert_true(guest->longest_pause < 32 * STOP_VCPU_NS + 5 * (CONTEXT_NS + SYSTEM_CALL_NS));
	assert_true(guest->paused < run.seconds * NS_PER_S * PAUSE_BUDGET_PERCENT / 100);
	assert_int_equal(simulated.mappings_in_pauses, 0);
	assert_in_range(simulated.mappings, 32 * 4, 32 * 4 + 4);
	for (size_t vcpu = 0; vcpu < 32; vcpu++)
		assert_true((double)run.by_vcpu[vcpu] > 0.98 * (double)(run.seconds * NS_PER_S));
}

static void a_given_rate_is_kept_beyond_the_budget(void **state UNUSED)
{
	simulated_add(20, 1, 1, NS_PER_S, NS_PER_S);
	run.options.guest_frequency = 1000;
	run.seconds = 5;
	record();
	assert_near(run.guests[20].samples, 5000, 0.03);
	assert_true(run.cpu_percent > 4 * HOST_BUDGET_PERCENT);
	assert_int_equal(run.rate_notes, 0);
}

static void a_given_rate_is_kept_for_an_idle_guest(void **state UNUSED)
{
	simulated_add(1, 1, 1, 2 * NS_PER_S, 4 * NS_PER_MS);
	run.options.guest_frequency = 1000;
	run.seconds = 41;
	record();
	assert_in_range(run.guests[1].samples, 20 * 3, 20 * 5);
	assert_int_equal(run.rate_notes, 0);
}

static void a_rate_that_cannot_be_kept_is_reported(void **state UNUSED)
{
	simulated_add(200, 1, 1, NS_PER_S, NS_PER_S);
	run.options.guest_frequency = 1000;
	run.seconds = 1;
	record();
	assert_true(run.guests[1].samples < 900);
	assert_near(run.guests[200].samples, run.guests[1].samples, 0.02);
	assert_int_equal(run.rate_notes, 1);
}

enum {
	CURRENT_TASK = 1,
	SWITCHES,
	TASK = 64,
	OTHER_TASK = 128,
	COMM = 2,
};

#define CPU_AREA simulated.memory[102]
#define WORD sizeof(uint64_t)

static uint64_t samples_with_a_task(void (*around_context)(void))
{
	begin(NULL);
	simulated_add(1, 1, 1, NS_PER_S, NS_PER_S);
	simulated.around_context = around_context;
	CPU_AREA[CURRENT_TASK] = SIMULATED_CPU_AREA + TASK * WORD;
	run.plan = (struct guest_plan){ .stack_bytes = XEN_PAGE_BYTES,
					.has_tasks = true,
					.current_task = CURRENT_TASK * WORD,
					.switches = SWITCHES * WORD,
					.comm = COMM * WORD };
	run.seconds = 1;
	record();
	assert_true(run.guests[1].samples > 150 && !simulated.guests[1].pauses);
	return run.with_task;
}

static void switch_away_and_back(void)
{
	CPU_AREA[SWITCHES]++;
}

static void end_a_switch_that_was_counted(void)
{
	CPU_AREA[CURRENT_TASK] ^= (TASK ^ OTHER_TASK) * WORD;
}

static void exec_another_program(void)
{
	CPU_AREA[TASK + COMM]++;
}

static void a_task_that_may_have_changed_is_left_out(void **state UNUSED)
{
	const uint64_t undisturbed = samples_with_a_task(NULL);

	assert_int_equal(undisturbed, run.guests[1].samples);
	assert_true((double)simulated.system_calls < 3.2 * (double)undisturbed);
	assert_int_equal(samples_with_a_task(switch_away_and_back), 0);
	assert_int_equal(samples_with_a_task(end_a_switch_that_was_counted), 0);
	assert_int_equal(samples_with_a_task(exec_another_program), 0);
}

#define SIMULATED(test) cmocka_unit_test_setup(test, begin)

int main(void)
{
	const struct CMUnitTest tests[] = {
		SIMULATED(five_hundred_guests_share_one_budget),
		SIMULATED(they_share_it_with_stacks_too),
		SIMULATED(a_guest_that_ends_between_polls_keeps_its_time),
		SIMULATED(what_one_guest_cannot_use_goes_to_the_others),
		SIMULATED(a_slow_host_spends_its_budget_on_samples),
		SIMULATED(dear_polls_are_soon_shared_by_cpu_time),
		SIMULATED(a_contended_lock_is_left_to_others),
		SIMULATED(no_guest_is_paused_while_another_is_destroyed),
		SIMULATED(polls_give_way_to_the_brokers_reads),
		SIMULATED(busy_guests_are_listed_seldom_while_xenstored_tells_of_changes),
		SIMULATED(credit_is_seldom_made_to_boost_a_guest_that_has_a_rival),
		SIMULATED(rare_polls_invent_no_waiting),
		SIMULATED(idle_guests_cost_only_the_list),
		SIMULATED(a_burst_after_a_long_rest_has_its_own_weight),
		SIMULATED(a_burst_that_is_missed_is_not_given_to_the_next),
		SIMULATED(short_bursts_that_recur_are_polled_at_the_full_rate),
		SIMULATED(many_vcpus_are_paused_for_a_few_at_a_time),
		SIMULATED(a_given_rate_is_kept_beyond_the_budget),
		SIMULATED(a_given_rate_is_kept_for_an_idle_guest),
		SIMULATED(a_rate_that_cannot_be_kept_is_reported),
		SIMULATED(a_task_that_may_have_changed_is_left_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
