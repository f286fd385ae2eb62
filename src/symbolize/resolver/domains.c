/* Follows guests as they come and go, and records what happens to them. */
#include <string.h>

#include <xprof/base/arena.h>
#include <xprof/base/cursor.h>

#include "state.h"

/* No feed gets as far as this id, and Xen gives no domain this number (DOMID_INVALID). */
#define UNKNOWN_GUEST UINT32_MAX
#define UNKNOWN_DOMID 0x7ff4

static void define_domain(struct resolver *resolver, const struct resolver_domain *domain)
{
	const struct domain_message *message = &domain->message;

	writer_define_domain_as(resolver->writer, domain->id,
				&(struct domain_def){ message->domid, message->kind, message->name,
						      message->uuid });
}

static int compare_id(const void *id, const void *domain)
{
	uint32_t wanted = *(const uint32_t *)id;
	uint32_t found = ((const struct resolver_domain *)domain)->id;

	return (wanted > found) - (wanted < found);
}

static struct resolver_domain *find_domain(const struct domains *domains, uint32_t id)
{
	if (!domains->live.len)
		return NULL;
	return bsearch(&id, domains->live.data, domains->live.len, sizeof(*domains->live.data),
		       compare_id);
}

static void warn(struct resolver *resolver, const struct note *note)
{
	resolver->options.tell_user(note_format(note).text);
	writer_add_note(resolver->writer, note);
}

/* It is too late to refuse to start, and the other domains are not to suffer. */
static void prepare_late_guest(struct resolver *resolver, const struct resolver_domain *domain)
{
	AUTO_ERROR struct error *error = guest_symbols_prepare(domain->guest, resolver->writer);

	if (error)
		warn(resolver, NOTE(NOTE_GUEST_IMAGE_NOT_USED, .domid = domain->message.domid,
				    .name = domain->message.name, .detail = error->message));
}

static struct error *add_domain(struct resolver *resolver, const struct domain_message *message)
{
	struct domains *domains = &resolver->domains;

	TRY_ALLOC(vec_push(&domains->live, (struct resolver_domain){ .id = ++domains->announced,
								     .message = *message }));

	struct resolver_domain *domain = &domains->live.data[domains->live.len - 1];

	define_domain(resolver, domain);
	if (message->kind == DOMAIN_HOST)
		return NULL;
	TRY(guest_symbols_create(resolver->options.link, message, domain->id,
				 resolver->options.images, &domain->guest));
	domain->guest->tell_user = resolver->options.tell_user;
	domain->guest->memory.store = &domains->store;
	domain->guest->memory.allowance = &domains->allowance;
	domains->allowance.guests++;
	if (domains->prepared)
		prepare_late_guest(resolver, domain);
	backends_write_roles(resolver);
	return NULL;
}

static void domain_deinit(struct resolver_domain *domain)
{
	guest_symbols_destroy(domain->guest);
	buffer_deinit(&domain->settings);
	free(domain->polled_sites);
}

static void remove_domain(struct domains *domains, uint32_t id)
{
	struct resolver_domain *domain = find_domain(domains, id);

	if (!domain)
		return;
	domains->allowance.guests -= domain->guest != NULL;
	domain_deinit(domain);
	domains->live.len--;
	memmove(domain, domain + 1,
		(size_t)(domains->live.data + domains->live.len - domain) * sizeof(*domain));
}

/* False if memory ran out. */
static bool write_event(struct resolver *resolver, const struct domain_event_message *message)
{
	CLEANUP(arena_deinit) struct arena arena = { 0 };
	struct cursor fields =
		cursor_over(message->fields, message->header.size - sizeof(*message));
	struct domain_event event = { .time = resolver_wall_time(resolver, message->header.time),
				      .domain = message->domain,
				      .kind = message->kind };

	if (!domain_event_decode(&fields, &arena, &event))
		return false;
	writer_add_domain_event(resolver->writer, &event);
	return true;
}

static struct error *add_event(struct resolver *resolver,
			       const struct domain_event_message *message)
{
	struct resolver_domain *domain = find_domain(&resolver->domains, message->domain);

	if (domain && message->kind == DOMAIN_EVENT_SETTINGS) {
		domain->settings.len = 0;
		buffer_append(&domain->settings, message, message->header.size);
		TRY_ALLOC(!domain->settings.failed);
	}
	TRY_ALLOC(write_event(resolver, message));
	return NULL;
}

static void add_tally(struct resolver *resolver, const struct tally_message *tally)
{
	const struct resolver_domain *domain = find_domain(&resolver->domains, tally->domain);

	tallies_add(resolver, tally, domain ? domain->polled_sites : NULL);
}

void domains_note_sample(struct resolver *resolver, const struct sample_message *sample,
			 const struct frames *frames, struct context_def *context)
{
	struct resolver_domain *domain = find_domain(&resolver->domains, sample->domain);

	if (!domain || !domain->guest)
		return;
	if (context->cpu != NO_NUMBER)
		context->flags |= CONTEXT_PHYSICAL_CPU;
	if (sample->mode == MODE_USER && domain->message.kind == DOMAIN_HVM)
		polled_sites_add(&domain->polled_sites, sample, frames);
}

void domains_add_foreign(struct resolver *resolver, const struct sample_message *sample)
{
	struct domains *domains = &resolver->domains;
	struct context_def context = { .pid = NO_NUMBER,
				       .tid = NO_NUMBER,
				       .cpu = sample->cpu,
				       .vcpu = NO_NUMBER,
				       .comm = "" };
	struct sample_message moved = *sample;
	struct frames frames;

	if (!domains->foreign.def.name) {
		writer_define_domain_as(
			resolver->writer, UNKNOWN_GUEST,
			&(struct domain_def){ UNKNOWN_DOMID, DOMAIN_HVM, "[some guest]", "" });
		image_init(&domains->foreign, LAYER_KERNEL, UNKNOWN_GUEST, "[guest]",
			   UNNAMED_VPMU_GUEST);
	}
	moved.domain = UNKNOWN_GUEST;
	frames_init(&frames, resolver->writer, false);
	frames_add(&frames, image_locate(&domains->foreign, 0), false);
	resolver_record(resolver, &moved, &frames, &context);
}

static struct guest_programs *programs_of(const struct guest_symbols *guest)
{
	return guest && guest->linux_kernel ? &guest->linux_kernel->programs : NULL;
}

static void add_objects(struct resolver *resolver, const struct guest_objects_message *message)
{
	struct guest_programs *programs = programs_of(resolver_guest(resolver, message->domain));

	if (programs)
		guest_programs_add_copy(programs, message);
}

void domains_flush_jit(struct resolver *resolver, bool is_last)
{
	vec_each(domain, &resolver->domains.live)
		if (programs_of(domain->guest))
			guest_jits_flush(&programs_of(domain->guest)->jits, is_last);
}

struct error *domains_handle(struct resolver *resolver, const struct message *message)
{
	if (message->type == MESSAGE_DOMAIN)
		return add_domain(resolver, (const struct domain_message *)message);
	if (message->type == MESSAGE_DOMAIN_GONE)
		remove_domain(&resolver->domains,
			      ((const struct domain_gone_message *)message)->domain);
	if (message->type == MESSAGE_DOMAIN_EVENT)
		return add_event(resolver, (const struct domain_event_message *)message);
	if (message->type == MESSAGE_BACKENDS)
		return backends_update(resolver, message);
	if (message->type == MESSAGE_END)
		domains_flush_jit(resolver, true);
	if (message->type == MESSAGE_GUEST_OBJECTS)
		add_objects(resolver, (const struct guest_objects_message *)message);
	if (message->type == MESSAGE_TALLY)
		add_tally(resolver, (const struct tally_message *)message);
	return NULL;
}

struct error *domains_prepare(struct resolver *resolver)
{
	resolver->domains.prepared = true;
	vec_each(domain, &resolver->domains.live)
		if (domain->guest)
			TRY(guest_symbols_prepare(domain->guest, resolver->writer));
	return NULL;
}

void domains_begin_part(struct resolver *resolver)
{
	resolver->domains.foreign = (struct image){ 0 };
	resolver->domains.tally_images = (struct tally_images){ 0 };
	vec_each(domain, &resolver->domains.live) {
		define_domain(resolver, domain);
		if (domain->settings.len)
			write_event(resolver, (const void *)domain->settings.data);
	}
	backends_write_roles(resolver);
}

struct guest_symbols *resolver_guest(const struct resolver *resolver, uint32_t domain)
{
	const struct resolver_domain *found = find_domain(&resolver->domains, domain);

	return found ? found->guest : NULL;
}

void domains_deinit(struct resolver *resolver)
{
	vec_each(domain, &resolver->domains.live)
		domain_deinit(domain);
	vec_deinit(&resolver->domains.live);
	xen_frames_deinit(&resolver->domains.xen_frames);
	backends_deinit(&resolver->domains.backends);
	file_store_deinit(&resolver->domains.store);
}
