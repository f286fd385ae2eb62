/* Backends are known by what xenstore says, and by the names of Linux's threads. */
#include <stdio.h>
#include <string.h>

#include <xprof/base/cursor.h>

#include "state.h"

#define SHARED UINT64_MAX /* a process that serves more than one guest */
#define FIRST_RESERVED_DOMID 0x7ff0
#define DIGITS "0123456789"

void backends_deinit(struct backends *backends)
{
	buffer_deinit(&backends->facts);
	map_deinit(&backends->names);
	map_deinit(&backends->targets);
	map_deinit(&backends->drivers);
	map_deinit(&backends->processes);
}

/* Gives the fact's text, or NULL at the end. */
static const char *next_fact(struct cursor *facts, struct backend_fact *fact)
{
	cursor_read(facts, sizeof(*fact), fact);

	const char *text = cursor_string(facts);

	return facts->failed ? NULL : text;
}

static const char *fact_at(const struct backends *backends, uint64_t place,
			   struct backend_fact *fact)
{
	struct cursor facts = cursor_over(backends->facts.data, backends->facts.len);

	cursor_take(&facts, place - 1);
	return next_fact(&facts, fact);
}

static uint32_t owner_of(const struct backends *backends, uint32_t domid)
{
	return (uint32_t)map_get(&backends->targets, domid) ?: domid;
}

/* One process for two of a guest's disks is still the guest's, but neither disk's. */
static bool add_process(struct backends *backends, const struct backend_fact *fact, uint64_t place)
{
	const uint64_t key = pair_key(fact->backend, fact->pid);
	const uint64_t known = map_get(&backends->processes, key);
	struct backend_fact other = { 0 };

	if (known && known != SHARED)
		fact_at(backends, known, &other);
	if (other.guest == fact->guest)
		backends->facts.data[place - 1 + sizeof(*fact)] = '\0';
	return map_put(&backends->processes, key,
		       known && other.guest != fact->guest ? SHARED : place);
}

static bool add_fact(struct backends *backends, const struct backend_fact *fact, const char *text)
{
	const uint8_t *start = (const uint8_t *)text - sizeof(*fact);

	switch (fact->kind) {
	case FACT_NAME:
		return map_put_pointer(&backends->names, fact->guest, text);
	case FACT_STUB:
		return map_put(&backends->targets, fact->backend, fact->guest);
	case FACT_DRIVER:
		return map_put(&backends->drivers, pair_key(fact->backend, fact->guest), true);
	default:
		return add_process(backends, fact, (uint64_t)(start - backends->facts.data) + 1);
	}
}

struct error *backends_update(struct resolver *resolver, const struct message *message)
{
	struct backends *backends = &resolver->domains.backends;
	struct backend_fact fact;

	backends_deinit(backends);
	buffer_append(&backends->facts, ((const struct backends_message *)message)->facts,
		      message->size - sizeof(*message));
	TRY_ALLOC(!backends->facts.failed);

	struct cursor facts = cursor_over(backends->facts.data, backends->facts.len);

	for (const char *text; (text = next_fact(&facts, &fact));)
		TRY_ALLOC(add_fact(backends, &fact, text));
	backends_write_roles(resolver);
	return NULL;
}

static const struct resolver_domain *find_by_domid(const struct resolver *resolver, uint32_t domid)
{
	vec_each(domain, &resolver->domains.live)
		if (domain->message.domid == domid)
			return domain;
	return NULL;
}

/* What is done for a stub domain is done for its guest. */
static struct served_guest served(const struct resolver *resolver, uint32_t domid)
{
	const struct backends *backends = &resolver->domains.backends;
	const uint32_t owner = owner_of(backends, domid);
	const struct resolver_domain *profiled = find_by_domid(resolver, owner);

	return (struct served_guest){ owner, profiled ? profiled->message.name
						      : map_get_pointer(&backends->names, owner)
								?: "" };
}

static void write_role(struct resolver *resolver, uint32_t backend, enum domain_role role,
		       uint32_t guest)
{
	const struct resolver_domain *domain = find_by_domid(resolver, backend);

	if (domain)
		writer_add_domain_event(
			resolver->writer,
			&(struct domain_event){
				.time = resolver_wall_time(resolver, monotonic_ns()),
				.domain = domain->id,
				.kind = DOMAIN_EVENT_SERVICE,
				.service = { role, served(resolver, guest) } });
}

void backends_write_roles(struct resolver *resolver)
{
	const struct backends *backends = &resolver->domains.backends;

	map_each(stub, &backends->targets)
		write_role(resolver, (uint32_t)stub->key, ROLE_STUB, (uint32_t)stub->value);
	map_each(pair, &backends->drivers)
		write_role(resolver, (uint32_t)(pair->key >> 32), ROLE_DRIVER, (uint32_t)pair->key);
}

static bool skip(const char **at, const char *prefix)
{
	const bool is_there = strncmp(*at, prefix, strlen(prefix)) == 0;

	*at += is_there ? strlen(prefix) : 0;
	return is_there;
}

/*
 * blkback's are 7.xvda-0, or before Linux 4.5 blkback.7.xvda. netback's are vif7.0-q0-guest-rx and
 * vif7.0-q0-dealloc, and with threaded NAPI napi/vif7.0-8193. Linux cuts each to 15 bytes.
 */
uint32_t backend_thread_guest(const char *comm, char device[COMM_BYTES])
{
	const char *at = comm;
	const bool is_old = skip(&at, "blkback."), is_napi = skip(&at, "napi/");
	const char *start = at;
	const bool is_vif = skip(&at, "vif");
	const size_t digits = strspn(at, DIGITS);

	if (!digits || digits > 5 || at[digits] != '.' || (is_napi && !is_vif))
		return 0;

	const uint32_t domid = (uint32_t)strtoul(at, NULL, 10);
	const char *name = at + digits + 1;
	const char *end =
		name + strspn(name, is_vif ? DIGITS : DIGITS "abcdefghijklmnopqrstuvwxyz");

	if (end == name || *end != (is_old ? '\0' : '-') || domid >= FIRST_RESERVED_DOMID)
		return 0;
	start = is_vif ? start : name;
	snprintf(device, COMM_BYTES, "%.*s", (int)(end - start), start);
	return domid;
}

/* An interrupt borrows whichever task was running. Only a stack can show that. */
static bool is_in_interrupt(struct resolver *resolver, const struct sample_message *sample)
{
	static const char *const handlers[] = { "__do_softirq", "handle_softirqs",
						"handle_irq_desc", "generic_handle_irq",
						"handle_irq_event" };
	struct symbol_def symbol;

	for (size_t depth = 0; sample->mode == MODE_KERNEL && depth < sample->inner_frames;
	     depth++) {
		if (!image_find_symbol(host_kernel_locate(&resolver->kernel,
							  sample->addresses[depth] - (depth > 0),
							  sample->header.time),
				       &symbol))
			continue;
		for (size_t i = 0; i < ARRAY_LEN(handlers); i++)
			if (strcmp(symbol.name, handlers[i]) == 0)
				return true;
	}
	return false;
}

/* xenstore keeps the pid of a process that has crashed, and another may get it. */
static uint32_t guest_of_process(struct resolver *resolver, uint32_t domid,
				 const struct context_def *context, const char **device)
{
	const struct backends *backends = &resolver->domains.backends;
	const uint64_t place = map_get(&backends->processes, pair_key(domid, context->pid));
	struct backend_fact fact;

	if (!place || place == SHARED)
		return 0;

	const char *program =
		process_comm(tasks_find(&resolver->tasks, context->pid), context->pid);

	*device = fact_at(backends, place, &fact);
	return domid || strstr(program, "qemu") || strstr(program, "tapdisk") ? fact.guest : 0;
}

/* Any program may call itself 7.xvda-0, and so may the kernel of a guest that serves nobody. */
static uint32_t guest_of_thread(struct resolver *resolver, uint32_t domid,
				const struct context_def *context, const char **device)
{
	struct backends *backends = &resolver->domains.backends;
	const uint32_t guest = backend_thread_guest(context->comm, backends->device);

	*device = backends->device;
	if (!guest || domid)
		return map_get(&backends->drivers, pair_key(domid, guest)) ? guest : 0;

	const struct process *process = tasks_find(&resolver->tasks, context->pid);

	return process && process->mappings.len ? 0 : guest;
}

void backends_assign(struct resolver *resolver, const struct sample_message *sample,
		     struct context_def *context)
{
	if (!resolver->on_xen || context->flags & CONTEXT_IDLE)
		return;

	const struct guest_symbols *running = resolver_guest(resolver, sample->domain);
	const uint32_t domid = running ? running->domain.domid : 0;
	uint32_t guest = (uint32_t)map_get(&resolver->domains.backends.targets, domid);
	const char *device = "qemu";

	if (!running && sample->domain != HOST_DOMAIN)
		return;
	guest = guest ?: guest_of_process(resolver, domid, context, &device);
	if (!guest && sample->mode != MODE_USER)
		guest = guest_of_thread(resolver, domid, context, &device);
	if (!guest || (!running && is_in_interrupt(resolver, sample)))
		return;
	context->serves = served(resolver, guest);
	context->device = device;
}
