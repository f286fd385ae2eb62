#include "state.h"

static void define_domain(struct resolver *resolver, const struct domain_message *domain)
{
	writer_define_domain(resolver->writer, &(struct domain_def){ domain->domid, domain->kind,
								     domain->name, domain->uuid });
}

static struct error *add_domain(struct resolver *resolver, const struct domain_message *message)
{
	TRY_ALLOC(vec_push(&resolver->domains, (struct resolver_domain){ *message, NULL }));
	define_domain(resolver, message);
	if (message->kind == DOMAIN_HOST)
		return NULL;

	struct guest_symbols **guest = &resolver->domains.data[resolver->domains.len - 1].guest;

	TRY(guest_symbols_create(resolver->options.link, message, (uint32_t)resolver->domains.len,
				 resolver->options.images, guest));
	(*guest)->tell_user = resolver->options.tell_user;
	return NULL;
}

struct error *domains_handle(struct resolver *resolver, const struct message *message)
{
	if (message->type == MESSAGE_DOMAIN)
		return add_domain(resolver, (const struct domain_message *)message);
	return NULL;
}

struct error *domains_prepare(struct resolver *resolver)
{
	vec_each(domain, &resolver->domains) {
		const char *warning = NULL;

		if (domain->guest)
			TRY(guest_symbols_prepare(domain->guest, &warning));
		if (warning) {
			resolver->options.tell_user(warning);
			writer_intern_note(resolver->writer, warning);
		}
	}
	return NULL;
}

void domains_begin_part(struct resolver *resolver)
{
	vec_each(domain, &resolver->domains)
		define_domain(resolver, &domain->message);
}

struct guest_symbols *resolver_guest(const struct resolver *resolver, uint32_t domain)
{
	return resolver->domains.data[domain - 1].guest;
}

void domains_deinit(struct resolver *resolver)
{
	vec_each(domain, &resolver->domains)
		guest_symbols_destroy(domain->guest);
	vec_deinit(&resolver->domains);
}
