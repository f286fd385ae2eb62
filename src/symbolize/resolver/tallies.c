/* Gives each tally its stack: the guest's function, the exit's operand, and then the event. */
#include "tallies.h"

#include <inttypes.h>
#include <stdio.h>

#include "state.h"

#define POLLED_SITES 512
#define SITE_LIFETIME (5 * NS_PER_S)
/* A poll stops a vCPU that is in an exit either at the instruction or just after it. */
#define SHORT_INSTRUCTION_BYTES 3

struct polled_site {
	uint64_t address, seen_at;
	uint64_t shared_at; /* when another program was last seen at that address */
	uint32_t part, frame;
};

struct polled_sites {
	struct polled_site slots[POLLED_SITES];
};

static size_t slot_of(uint64_t address)
{
	return hash_u64(address) % POLLED_SITES;
}

void polled_sites_add(struct polled_sites **sites, const struct sample_message *sample,
		      const struct frames *frames)
{
	const uint64_t address = sample->addresses[0], time = sample->header.time;
	const uint32_t part = writer_part(frames->writer);

	*sites = *sites ?: calloc(1, sizeof(**sites));
	/* A poll that could not tell the program says nothing against one that could. */
	if (!*sites || frames->innermost_placement == PLACED_AT_RUN_TIME)
		return;

	struct polled_site *site = &(*sites)->slots[slot_of(address)];
	uint64_t shared_at = site->address == address ? site->shared_at : 0;

	if (site->address == address && site->part == part && site->frame != frames->ids[0])
		shared_at = site->seen_at;
	*site = (struct polled_site){ address, time, shared_at, part, frames->ids[0] };
}

static uint32_t find_polled_frame(const struct polled_sites *sites, uint32_t part,
				  const struct tally_message *tally)
{
	const uint64_t since = tally->header.time - MIN(tally->header.time, SITE_LIFETIME);

	for (uint64_t address = tally->ip; sites && address - tally->ip <= SHORT_INSTRUCTION_BYTES;
	     address++) {
		const struct polled_site *site = &sites->slots[slot_of(address)];

		if (site->address == address && site->part == part && site->seen_at > since)
			return site->shared_at > since ? 0 : site->frame;
	}
	return 0;
}

/* The trace does not give the mode either. A unikernel has low addresses, and no programs. */
static uint32_t guest_frame(struct resolver *resolver, const struct tally_message *tally,
			    const struct polled_sites *sites)
{
	struct guest_symbols *guest = resolver_guest(resolver, tally->domain);

	if (!guest || !tally->ip)
		return 0;

	const bool is_program = !is_upper_half(tally->ip) && (sites || guest->linux_kernel);
	const uint32_t polled =
		is_program ? find_polled_frame(sites, writer_part(resolver->writer), tally) : 0;
	union {
		struct sample_message sample;
		uint8_t room[sizeof(struct sample_message) + sizeof(uint64_t)];
	} at = { .sample = { .header = tally->header,
			     .source = tally->source,
			     .domain = tally->domain,
			     .vcpu = tally->vcpu,
			     .mode = is_program ? MODE_USER : MODE_KERNEL,
			     .inner_frames = 1 } };
	struct context_def task = { 0 };
	struct frames frames;

	if (polled)
		return polled;
	at.sample.addresses[0] = tally->ip;
	frames_init(&frames, resolver->writer, CUT_NONE);
	guest_symbols_resolve(guest, &at.sample,
			      tally->header.time -
				      resolver->sources.data[tally->source - 1].drain_interval,
			      &frames, &task);
	return frames.count ? frames.ids[0] : 0;
}

/* Of an image that stands for a list of things, each with a number and a name. */
static uint32_t listed_frame(struct writer *writer, uint32_t *image, struct image_def def,
			     uint64_t number, const char *name)
{
	def.layer = LAYER_XEN;
	def.domain = HOST_DOMAIN;
	def.path = "";
	*image = *image ?: writer_define_image(writer, &def);
	return writer_find_frame(writer, *image, number, false)
		       ?: writer_define_frame(writer, *image, number, false,
					      &(struct symbol_def){ .image = *image,
								    .start = number,
								    .size = 1,
								    .name = name });
}

static uint32_t operand_frame(struct resolver *resolver, const struct tally_message *tally)
{
	static const char *const words[OPERAND_KIND_COUNT][2] = {
		[OPERAND_PORT] = { "[ports]", "port" },
		[OPERAND_MSR] = { "[MSRs]", "MSR" },
		[OPERAND_MMIO] = { "[MMIO]", "MMIO" },
	};
	const uint32_t kind = tally->operand_kind;
	char name[32];

	if (kind == OPERAND_NONE)
		return 0;
	snprintf(name, sizeof(name), "%s 0x%" PRIx64, words[kind][1], tally->operand);
	return listed_frame(
		resolver->writer, &resolver->domains.tally_images.operands[kind],
		(struct image_def){ .name = words[kind][0], .flags = IMAGE_HAS_OPERANDS },
		tally->operand, name);
}

static uint32_t event_frame(struct resolver *resolver, const struct tally_message *tally)
{
	static const char *const names[] = { "[vm exits]", "[hypercalls]" };

	return listed_frame(resolver->writer, &resolver->domains.tally_images.events[tally->kind],
			    (struct image_def){ .name = names[tally->kind] }, tally->code,
			    tally->name);
}

/* One sample for each event, so that a count of samples is a count of events. They pack well. */
void tallies_add(struct resolver *resolver, const struct tally_message *tally,
		 const struct polled_sites *sites)
{
	struct writer *writer = resolver->writer;
	const struct context_def context = { .source = tally->source,
					     .domain = tally->domain,
					     .pid = NO_NUMBER,
					     .tid = NO_NUMBER,
					     .cpu = NO_NUMBER,
					     .vcpu = tally->vcpu,
					     .comm = "" };
	const uint32_t frames[] = { guest_frame(resolver, tally, sites),
				    operand_frame(resolver, tally), event_frame(resolver, tally) };
	struct sample sample = { .time = resolver_wall_time(resolver, tally->header.time),
				 .context = writer_intern_context(writer, &context) };

	for (size_t i = 0; i < ARRAY_LEN(frames); i++)
		if (frames[i])
			sample.stack = writer_intern_stack(writer, sample.stack, frames[i]);
	for (uint32_t i = 0; i < tally->count; i++) {
		sample.weight = tally->weight / tally->count + (i < tally->weight % tally->count);
		writer_add_sample(writer, &sample);
	}
}
