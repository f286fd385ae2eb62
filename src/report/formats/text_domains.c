/* How vCPUs spent their time and why, and what became of guests, as text. */
#include "text_domains.h"

#include "blame.h"
#include "formatting.h"

/* Of one vCPU's time. A busy guest seems to wait, for no cause, while xprof pauses it. */
#define LEAST_EXPLAINED_PERCENT 1
#define LEAST_UNEXPLAINED_PERCENT 5
#define LIVE_WAITS_MAX 6

static bool has_hosts(const struct profile *profile)
{
	vec_each(account, &profile->accounts)
		if (account->host != profile->accounts.data[0].host)
			return true;
	return false;
}

/* A table whose rows begin with a domain. */
struct domain_grid {
	struct grid grid;
	const struct profile *profile;
	bool has_hosts;
};

static void domain_grid_deinit(struct domain_grid *table)
{
	grid_deinit(&table->grid);
}

#define AUTO_DOMAIN_GRID CLEANUP(domain_grid_deinit)

static struct domain_grid new_domain_grid(const struct profile *profile)
{
	struct domain_grid table = { new_grid(profile), profile, has_hosts(profile) };

	if (table.has_hosts)
		grid_column(&table.grid, "Host", ALIGN_LEFT);
	grid_column(&table.grid, "Domain", ALIGN_LEFT);
	return table;
}

static void begin_row(struct domain_grid *table, const struct account *account)
{
	if (table->has_hosts)
		grid_cell(&table->grid, account->host);
	grid_cell(&table->grid, *BY_ID(table->profile->domain_labels, account->domain));
}

static struct error *put_table(const struct domain_grid *table, const char *title, FILE *to)
{
	if (table->grid.count == table->grid.columns)
		return NULL;
	fprintf(to, "\n%s\n%s", title, table->profile->request->is_live ? "" : "\n");
	return grid_write(&table->grid, to);
}

static void add_number(struct grid *grid, uint32_t number)
{
	struct short_text text;

	snprintf(text.text, sizeof(text.text), "%u", number);
	grid_cell(grid, text.text);
}

static void add_built(struct grid *grid, struct buffer *text)
{
	grid_cell(grid, buffer_string(text));
	grid->cells.failed |= text->failed;
	text->len = 0;
}

static void add_vcpu(struct grid *grid, const struct vcpu_account *vcpu)
{
	const uint64_t states[] = { vcpu->running_ns, vcpu->waiting_ns, vcpu->blocked_ns };
	uint64_t total = saturating_add(saturating_add(states[0], states[1]), states[2]);

	add_number(grid, vcpu->vcpu);
	for (size_t i = 0; i < ARRAY_LEN(states); i++) {
		grid_cell(grid, states[i] ? format_duration(states[i]).text : NOTHING);
		grid_cell(grid, states[i] ? format_share(states[i], total).text : "");
	}
}

struct error *put_vcpus(const struct profile *profile, FILE *to)
{
	static const char *const states[] = { "Running", "Waiting", "Blocked" };
	AUTO_DOMAIN_GRID struct domain_grid table = new_domain_grid(profile);
	AUTO_BUFFER struct buffer title = { 0 };
	bool is_sampled = false, is_too_low = false;

	grid_column(&table.grid, "vCPU", ALIGN_RIGHT);
	for (size_t i = 0; i < ARRAY_LEN(states); i++) {
		grid_column(&table.grid, states[i], ALIGN_RIGHT);
		grid_column(&table.grid, "", ALIGN_RIGHT);
	}
	vec_each(id, &profile->account_order) {
		const struct account *account = BY_ID(profile->accounts, *id);

		is_sampled |= account_is_sampled(account);
		is_too_low |= account->clock_stepped_back;
		vec_each(vcpu, &account->vcpus) {
			begin_row(&table, account);
			add_vcpu(&table.grid, vcpu);
		}
	}
	buffer_printf(&title, "vCPUs: running, waiting for a CPU, or blocked with nothing to do");
	if (is_sampled)
		buffer_printf(&title, "\n  Running is Xen's count; for guests, the split of the "
				      "rest is sampled.");
	if (is_too_low)
		buffer_printf(&title, "\n  Running is too low, as Xen's clock went backwards.");
	TRY_ALLOC(!title.failed);
	return put_table(&table, buffer_string(&title), to);
}

static int compare_waits(const void *left, const void *right, void *opaque)
{
	const struct profile *profile = opaque;
	const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return COMPARE(BY_ID(profile->accounts, b)->waiting_ns,
		       BY_ID(profile->accounts, a)->waiting_ns)
		       ?: COMPARE(a, b);
}

static bool has_wait_to_show(const struct profile *profile, const struct account *account)
{
	uint64_t explained = 0;

	if (!account->waiting_ns)
		return false;
	vec_each(blame, &account->waited_for)
		explained += blame->cause == WAIT_UNKNOWN ? 0 : blame->ns;

	const uint64_t each = account_time(account) / account->vcpus.len;

	/* Where causes were not recorded, a report's table of vCPUs says as much as this one. */
	return percent_of(explained, each) >= LEAST_EXPLAINED_PERCENT ||
	       (percent_of(account->waiting_ns, each) >= LEAST_UNEXPLAINED_PERCENT &&
		(account->settings.len || profile->request->is_live));
}

struct error *put_waits(const struct profile *profile, FILE *to)
{
	AUTO_DOMAIN_GRID struct domain_grid table = new_domain_grid(profile);
	CLEANUP(u32_vec_deinit) u32_vec order = { 0 };
	AUTO_BUFFER struct buffer causes = { 0 };

	vec_each(id, &profile->account_order)
		if (has_wait_to_show(profile, BY_ID(profile->accounts, *id)))
			TRY_ALLOC(vec_push(&order, *id));
	if (!order.len)
		return NULL;
	qsort_r(order.data, order.len, sizeof(*order.data), compare_waits, (void *)profile);

	const size_t shown = profile->request->is_live ? MIN(order.len, LIVE_WAITS_MAX) : order.len;

	grid_column(&table.grid, "Waiting", ALIGN_RIGHT);
	grid_column(&table.grid, "", ALIGN_RIGHT);
	grid_column(&table.grid, "Waited for", ALIGN_LEFT);
	for (size_t i = 0; i < shown; i++) {
		const struct account *account = BY_ID(profile->accounts, order.data[i]);

		begin_row(&table, account);
		grid_cell(&table.grid, format_duration(account->waiting_ns).text);
		grid_cell(&table.grid,
			  format_share(account->waiting_ns, account_time(account)).text);
		append_blames(&causes, &account->waited_for,
			      profile_domain(profile, account->domain)->domid);
		add_built(&table.grid, &causes);
	}
	TRY(put_table(&table, "Why domains waited for a CPU", to));
	if (shown < order.len)
		fprintf(to, "  and %s more\n", format_count(order.len - shown).text);
	return NULL;
}

struct error *put_wakeups(const struct profile *profile, FILE *to)
{
	static const char *const headings[] = { "vCPU", "Wake-ups", "Median", "99%", "Worst" };
	AUTO_DOMAIN_GRID struct domain_grid table = new_domain_grid(profile);
	struct grid *grid = &table.grid;

	for (size_t i = 0; i < ARRAY_LEN(headings); i++)
		grid_column(grid, headings[i], ALIGN_RIGHT);
	grid_column(grid, "at", ALIGN_LEFT);
	vec_each(id, &profile->account_order) {
		const struct account *account = BY_ID(profile->accounts, *id);

		vec_each(vcpu, &account->vcpus) {
			const struct wakeup_summary *wakeups = &vcpu->wakeups;
			const struct slow_wakeup *worst = wakeups->slowest.cases;

			if (!wakeups->count)
				continue;
			begin_row(&table, account);
			add_number(grid, vcpu->vcpu);
			grid_cell(grid, format_count(wakeups->count).text);
			grid_cell(grid, format_duration(wakeups->median_ns).text);
			grid_cell(grid, format_duration(wakeups->p99_ns).text);
			grid_cell(grid, worst->ns ? format_duration(worst->ns).text : NOTHING);
			grid_cell(grid, worst->ns ? format_instant(worst->time).text : "");
		}
	}
	return put_table(&table, "Wake-up latency: from being woken to running", to);
}

/* One list if every vCPU has the same. */
static void append_affinity(struct buffer *out, const char *lists)
{
	const size_t length = strcspn(lists, " ");
	const char *rest = lists + length;

	while (*rest && strcspn(rest + 1, " ") == length && strncmp(rest + 1, lists, length) == 0)
		rest += 1 + length;
	buffer_printf(out, "%.*s", (int)(*rest ? strlen(lists) : length), lists);
}

static void add_settings(struct grid *grid, const struct sched_settings *settings)
{
	AUTO_BUFFER struct buffer text = { 0 };

	grid_cell(grid, *settings->scheduler ? settings->scheduler : NOTHING);
	if (settings->weight)
		add_number(grid, settings->weight);
	else
		grid_cell(grid, NOTHING);
	if (settings->cap)
		buffer_printf(&text, "%u%%", settings->cap);
	else
		buffer_printf(&text, NOTHING);
	add_built(grid, &text);
	append_affinity(&text, settings->hard_affinity);
	add_built(grid, &text);
	append_affinity(&text, settings->soft_affinity);
	add_built(grid, &text);
}

struct error *put_settings(const struct profile *profile, FILE *to)
{
	AUTO_DOMAIN_GRID struct domain_grid table = new_domain_grid(profile);
	bool has_changes = false;

	vec_each(id, &profile->account_order)
		has_changes |= BY_ID(profile->accounts, *id)->settings.len > 1;
	grid_column(&table.grid, "Scheduler", ALIGN_LEFT);
	grid_column(&table.grid, "Weight", ALIGN_RIGHT);
	grid_column(&table.grid, "Cap", ALIGN_RIGHT);
	grid_column(&table.grid, "Hard", ALIGN_LEFT);
	grid_column(&table.grid, "Soft", ALIGN_LEFT);
	if (has_changes)
		grid_column(&table.grid, "From", ALIGN_LEFT);
	vec_each(id, &profile->account_order) {
		const struct account *account = BY_ID(profile->accounts, *id);

		vec_each(change, &account->settings) {
			begin_row(&table, account);
			add_settings(&table.grid, &change->settings);
			if (has_changes)
				grid_cell(&table.grid, change == account->settings.data
							       ? ""
							       : format_time(change->time).text);
		}
	}
	return put_table(&table, "Scheduling: weights, caps, and hard and soft affinity to CPUs",
			 to);
}

struct error *put_lifecycles(const struct profile *profile, FILE *to)
{
	AUTO_DOMAIN_GRID struct domain_grid table = new_domain_grid(profile);

	grid_column(&table.grid, "Event", ALIGN_LEFT);
	grid_column(&table.grid, "Time", ALIGN_LEFT);
	vec_each(id, &profile->account_order) {
		const struct account *account = BY_ID(profile->accounts, *id);

		if (account->started_at) {
			begin_row(&table, account);
			grid_cell(&table.grid, "started");
			grid_cell(&table.grid, format_time(account->started_at).text);
		}
		if (account->ending) {
			begin_row(&table, account);
			grid_cell(&table.grid, ending_words[account->ending].phrase);
			grid_cell(&table.grid, format_time(account->ended_at).text);
		}
	}
	return put_table(&table, "Guests that started or ended", to);
}

struct error *put_roles(const struct profile *profile, FILE *to)
{
	AUTO_DOMAIN_GRID struct domain_grid table = new_domain_grid(profile);
	AUTO_BUFFER struct buffer guests = { 0 };

	grid_column(&table.grid, "Role", ALIGN_LEFT);
	grid_column(&table.grid, "Serves", ALIGN_LEFT);
	vec_each(id, &profile->account_order) {
		const struct account *account = BY_ID(profile->accounts, *id);

		if (!account->role)
			continue;
		begin_row(&table, account);
		grid_cell(&table.grid, account->role == ROLE_STUB ? "stub" : "driver");
		vec_each(service, &account->serves)
			buffer_printf(&guests, "%s%s", guests.len ? ", " : "",
				      *BY_ID(profile->service_labels, *service));
		add_built(&table.grid, &guests);
	}
	return put_table(&table, "Stub and driver domains", to);
}

struct error *put_costs(const struct profile *profile, FILE *to)
{
	static const char *const headings[] = { "Own", "Xen", "Backends", "Whole" };
	AUTO_DOMAIN_GRID struct domain_grid table = new_domain_grid(profile);
	bool has_backends = false;

	for (size_t i = 0; i < ARRAY_LEN(headings); i++)
		grid_column(&table.grid, headings[i], ALIGN_RIGHT);
	vec_each(id, &profile->account_order) {
		const struct account *account = BY_ID(profile->accounts, *id);
		const struct guest_cost cost = account->cost;
		const uint64_t figures[] = {
			cost.own_ns, cost.xen_ns, cost.backends_ns,
			saturating_add(saturating_add(cost.own_ns, cost.xen_ns), cost.backends_ns)
		};

		if (account->kind == DOMAIN_HOST || account->role == ROLE_STUB)
			continue;
		has_backends |= cost.backends_ns != 0;
		begin_row(&table, account);
		for (size_t i = 0; i < ARRAY_LEN(figures); i++)
			grid_cell(&table.grid,
				  figures[i] ? format_duration(figures[i]).text : NOTHING);
	}
	if (!has_backends)
		return NULL;
	return put_table(
		&table,
		"Whole cost of each guest: its own CPU time, its hypercalls, and its backends\n"
		"  --sort domain,serves shows which backends.",
		to);
}
