/* Sizes the buffers for the delays that they must bridge, within a share of the memory. */
#include <xprof/collector/sizes.h>

#include <sched.h>

#include <xprof/arch/host.h>
#include <xprof/base/workers.h>

#define MIB (UINT64_C(1) << 20)
#define MAX_CPUS 8192

/* The kernel's rings are locked, and reserve a whole copy of a stack however little there is. */
#define RINGS_SHARE 64			 /* of the memory */
#define SMALL_MACHINES_RINGS (128 * MIB) /* within the feed's share */
#define SWITCH_RING_BYTES (2 * MIB)
#define FLAT_RECORD_BYTES 24
#define CHAIN_RECORD_BYTES 256

/* The resolver stands still while it reads the symbols of a large program, or a guest's. */
#define FEED_SECONDS 4
#define FEED_SHARE 16
#define LARGEST_FEED (1024 * MIB)
#define FLAT_MESSAGE_BYTES 64
#define CHAIN_MESSAGE_BYTES 384
#define USUAL_STACK_BYTES 8192
#define GUESTS_SAMPLES 2000 /* a second */

#define SAMPLES_FOR_A_HELPER 16000 /* a second */
#define CPUS_FOR_A_HELPER 4

struct machine_size this_machine_size(void)
{
	cpu_set_t usable[MAX_CPUS / CPU_SETSIZE] = { 0 };

	sched_getaffinity(0, sizeof(usable), usable);
	return (struct machine_size){
		.cpus = (uint64_t)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1),
		.usable_cpus = (uint64_t)CPU_COUNT_S(sizeof(usable), usable),
		.memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * host_page_bytes(),
	};
}

static uint64_t sampled_cpus(const struct perf_options *options, struct machine_size machine)
{
	return options->cpus.len ?: machine.cpus;
}

/* Doubles size until it is enough, or would be more than most. */
static uint64_t grow(uint64_t size, uint64_t enough, uint64_t most)
{
	while (size < enough && 2 * size <= most)
		size *= 2;
	return size;
}

/* Of each ring on each CPU. Waits take two: one for stacks, and one for switches. */
static uint64_t ring_share(const struct perf_options *options, struct machine_size machine)
{
	const uint64_t all = MAX(machine.memory / RINGS_SHARE,
				 MIN(machine.memory / FEED_SHARE, SMALL_MACHINES_RINGS));

	return all / sampled_cpus(options, machine) /
	       (MAX(options->events.len, 1) + (options->off_cpu ? 2 : 0));
}

size_t switch_ring_pages(const struct perf_options *options, struct machine_size machine)
{
	return grow(MIB / 8, SWITCH_RING_BYTES, ring_share(options, machine)) / host_page_bytes();
}

/*
 * Room for a second. Copies of stacks that come fast get an eighth of one, unless the loop also
 * waits for Xen.
 */
size_t perf_ring_pages(const struct perf_options *options, uint64_t frequency,
		       struct machine_size machine)
{
	const uint64_t a_second =
		frequency *
		((options->stacks ? CHAIN_RECORD_BYTES : FLAT_RECORD_BYTES) + options->stack_bytes);
	const uint64_t enough = options->stack_bytes && !options->is_beside_guests
					? MAX(MIN(a_second, 4 * MIB), a_second / 8)
					: a_second;
	const uint64_t share = ring_share(options, machine);

	return grow(MIB / 8, enough, MAX(MIN(share, (options->stack_bytes ? 16 : 4) * MIB), MIB)) /
	       host_page_bytes();
}

size_t least_feed_bytes(const struct perf_options *options)
{
	return (options->stack_bytes ? 32 : 8) * MIB;
}

size_t feed_bytes(const struct perf_options *options, uint64_t frequency,
		  struct machine_size machine)
{
	const uint64_t message = (options->stacks ? CHAIN_MESSAGE_BYTES : FLAT_MESSAGE_BYTES) +
				 MIN(options->stack_bytes, USUAL_STACK_BYTES);
	const uint64_t samples = sampled_cpus(options, machine) * frequency +
				 (options->is_beside_guests ? GUESTS_SAMPLES : 0);

	return grow(least_feed_bytes(options), FEED_SECONDS * samples * message,
		    MIN(machine.memory / FEED_SHARE, LARGEST_FEED));
}

/* Without copies of stacks there is too little to share out. */
size_t helper_threads(const struct perf_options *options, uint64_t frequency,
		      struct machine_size machine)
{
	const uint64_t wanted = sampled_cpus(options, machine) * frequency / SAMPLES_FOR_A_HELPER;

	return options->stack_bytes
		       ? MIN(MIN(wanted, machine.usable_cpus / CPUS_FOR_A_HELPER), MAX_HELPERS)
		       : 0;
}
