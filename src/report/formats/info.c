/* What recordings are made of: machines, events, domains and images. */
#include "formats.h"

#include <inttypes.h>
#include <string.h>

#include "formatting.h"
#include "grid.h"
#include "json_text.h"

#define INFO_VERSION 1

struct image_use {
	uint32_t image;
	uint64_t samples, unnamed; /* by their innermost frames */
};

typedef VEC(struct image_use) image_use_vec;

static void image_use_vec_deinit(image_use_vec *uses)
{
	vec_deinit(uses);
}

static int compare_uses(const void *left, const void *right)
{
	const struct image_use *a = left, *b = right;

	return COMPARE(b->samples, a->samples) ?: COMPARE(a->image, b->image);
}

static struct error *count_image_uses(const struct profile *profile, image_use_vec *uses)
{
	TRY_ALLOC(vec_resize(uses, profile->images.keys.len));
	for (uint32_t id = 1; id <= uses->len; id++)
		BY_ID(*uses, id)->image = id;
	vec_each(entry, &profile->entries) {
		const struct function *function = entry_function(profile, entry);
		struct image_use *use = BY_ID(*uses, function->image);

		use->samples += entry->tally.samples;
		use->unnamed +=
			function->symbol && !function->is_unnamed ? 0 : entry->tally.samples;
	}

	size_t kept = 0;

	vec_each(use, uses)
		if (profile_image(profile, use->image)->layer != NO_LAYER)
			uses->data[kept++] = *use;
	uses->len = kept;
	vec_sort(uses, compare_uses);
	return NULL;
}

static const char *kind_name(uint32_t kind)
{
	static const char *const names[] = {
		[DOMAIN_HOST] = "host", [DOMAIN_PV] = "pv", [DOMAIN_HVM] = "hvm"
	};

	return kind < ARRAY_LEN(names) ? names[kind] : "unknown";
}

static const char *state_name(const struct profile *profile)
{
	if (profile->is_damaged)
		return "damaged";
	return profile->is_unfinished ? "unfinished" : "complete";
}

static const char *or_null(const char *text)
{
	return *text ? text : NULL;
}

static struct error *put_fact(const char *label, const char *value, FILE *to)
{
	AUTO_BUFFER struct buffer text = { 0 };

	append_printable(&text, value);
	if (*value)
		fprintf(to, "%-14s%s\n", label, buffer_string(&text));
	TRY_ALLOC(!text.failed);
	return NULL;
}

static struct error *put_machine(const struct recording *recording, FILE *to)
{
	const struct machine_def *machine = &recording->machine;
	struct short_text start = format_start(machine), cpus = format_count(machine->cpus);
	struct short_text length = format_duration(recording->end_time - machine->start_time);
	struct short_text segments = format_count(recording->segments);
	struct short_text physical_cpus = format_count(machine->physical_cpus);
	const char *const facts[][2] = {
		{ "Host", machine->host },
		{ "Linux", machine->kernel_release },
		{ "Xen", machine->xen_version },
		{ "Architecture", machine->architecture },
		{ "CPU", machine->cpu_model },
		{ "CPUs", machine->physical_cpus ? physical_cpus.text : "" },
		{ *machine->xen_version ? "dom0's vCPUs" : "CPUs", machine->cpus ? cpus.text : "" },
		{ "Command", machine->command },
		{ "xprof", machine->xprof_version },
		{ "Started", machine->start_time ? start.text : "" },
		{ "Duration", machine->start_time ? length.text : "" },
		{ "Segments", recording->folder ? segments.text : "" },
	};

	for (size_t i = 0; i < ARRAY_LEN(facts); i++)
		TRY(put_fact(facts[i][0], facts[i][1], to));
	return NULL;
}

static struct error *put_events(const struct profile *profile, FILE *to)
{
	AUTO_GRID struct grid grid = { 0 };

	grid_column(&grid, "Event", ALIGN_LEFT);
	grid_column(&grid, "Unit", ALIGN_LEFT);
	grid_column(&grid, "Samples", ALIGN_RIGHT);
	grid_column(&grid, "Idle", ALIGN_RIGHT);
	grid_column(&grid, "Lost", ALIGN_RIGHT);
	grid_column(&grid, "Sources", ALIGN_LEFT);
	vec_each(table, &profile->tables) {
		AUTO_BUFFER struct buffer sources = { 0 };

		vec_each(source, &table->sources)
			buffer_printf(&sources, "%s%s", sources.len ? ", " : "", *source);
		grid_cell(&grid, table->event);
		grid_cell(&grid, table->unit);
		grid_cell(&grid, format_count(table->shown.samples).text);
		grid_cell(&grid, format_count(table->idle.samples).text);
		grid_cell(&grid, format_count(table->lost).text);
		grid_cell(&grid, buffer_string(&sources));
	}
	fputc('\n', to);
	return grid_write(&grid, to);
}

static struct error *put_domains(const struct profile *profile, FILE *to)
{
	AUTO_GRID struct grid grid = { 0 };

	grid_column(&grid, "Domain", ALIGN_LEFT);
	grid_column(&grid, "Kind", ALIGN_LEFT);
	grid_column(&grid, "UUID", ALIGN_LEFT);
	vec_each(id, &profile->account_order) {
		const struct account *account = BY_ID(profile->accounts, *id);

		grid_cell(&grid, *BY_ID(profile->domain_labels, account->domain));
		grid_cell(&grid, kind_name(account->kind));
		grid_cell(&grid, or_null(profile_domain(profile, account->domain)->uuid) ?: "-");
	}
	fputc('\n', to);
	return grid_write(&grid, to);
}

static struct error *put_images(const struct profile *profile, FILE *to)
{
	CLEANUP(image_use_vec_deinit) image_use_vec uses = { 0 };
	AUTO_GRID struct grid grid = { 0 };

	TRY(count_image_uses(profile, &uses));
	grid_column(&grid, "Samples", ALIGN_RIGHT);
	grid_column(&grid, "Unnamed", ALIGN_RIGHT);
	grid_column(&grid, "Domain", ALIGN_LEFT);
	grid_column(&grid, "Layer", ALIGN_LEFT);
	grid_column(&grid, "Build id", ALIGN_LEFT);
	grid_column(&grid, "Image", ALIGN_LEFT);
	vec_each(use, &uses) {
		const struct profile_image *image = profile_image(profile, use->image);

		grid_cell(&grid, format_count(use->samples).text);
		grid_cell(&grid, format_count(use->unnamed).text);
		grid_cell(&grid, *BY_ID(profile->domain_labels, image->domain));
		grid_cell(&grid, layer_name(image->layer));
		grid_cell(&grid, image->build_id);
		grid_cell(&grid, or_null(image->path) ?: image->name);
	}
	fputc('\n', to);
	return grid_write(&grid, to);
}

static struct error *write_info_text(const struct profile *profile, FILE *to)
{
	vec_each(recording, &profile->recordings) {
		fputs(recording == profile->recordings.data ? "" : "\n", to);
		TRY(put_machine(recording, to));
	}
	TRY(put_fact("State", state_name(profile), to));
	TRY(put_events(profile, to));
	TRY(put_domains(profile, to));
	return put_images(profile, to);
}

static void put_json_recording(const struct recording *recording, FILE *to)
{
	const struct machine_def *machine = &recording->machine;

	fputc('{', to);
	json_field("host", machine->host, to);
	json_field("kernel_release", machine->kernel_release, to);
	json_field("xen_version", or_null(machine->xen_version), to);
	json_field("architecture", machine->architecture, to);
	json_field("cpu_model", machine->cpu_model, to);
	json_field("command", machine->command, to);
	json_field("xprof_version", machine->xprof_version, to);
	if (*machine->xen_version ? machine->physical_cpus : machine->cpus)
		fprintf(to, "\"host_cpus\": %u, ", machine->physical_cpus ?: machine->cpus);
	else
		json_field("host_cpus", NULL, to);
	fprintf(to, "\"start_is_estimated\": %s, ",
		machine->flags & MACHINE_START_ESTIMATED ? "true" : "false");
	fprintf(to, "\"cpus\": %u, \"start_ns\": %" PRIu64 ", \"end_ns\": %" PRIu64 "}",
		machine->cpus, machine->start_time, recording->end_time);
}

static void put_json_event(const struct table *table, FILE *to)
{
	fputc('{', to);
	json_field("event", table->event, to);
	json_field("unit", table->unit, to);
	json_list_field("sources", (const char *const *)table->sources.data, table->sources.len,
			to);
	fprintf(to,
		"\"samples\": %" PRIu64 ", \"idle_samples\": %" PRIu64 ", \"lost\": %" PRIu64 "}",
		table->shown.samples, table->idle.samples, table->lost);
}

static void put_json_domain(const struct profile *profile, const struct account *account, FILE *to)
{
	const struct domain *domain = profile_domain(profile, account->domain);

	fprintf(to, "{\"domain\": %u, ", domain->domid);
	json_field("domain_name", domain->name, to);
	json_field("host", account->host, to);
	json_field("uuid", or_null(domain->uuid), to);
	fprintf(to, "\"kind\": \"%s\"}", kind_name(account->kind));
}

static void put_json_image(const struct profile *profile, const struct image_use *use, FILE *to)
{
	const struct profile_image *image = profile_image(profile, use->image);

	fputc('{', to);
	json_field("image", image->name, to);
	json_field("path", or_null(image->path), to);
	json_field("build_id", strcmp(image->build_id, "none") != 0 ? image->build_id : NULL, to);
	json_field("layer", layer_name(image->layer), to);
	fprintf(to, "\"domain\": %u, \"samples\": %" PRIu64 ", \"unnamed_samples\": %" PRIu64 "}",
		profile_domain(profile, image->domain)->domid, use->samples, use->unnamed);
}

static struct error *write_info_json(const struct profile *profile, FILE *to)
{
	CLEANUP(image_use_vec_deinit) image_use_vec uses = { 0 };

	TRY(count_image_uses(profile, &uses));
	fprintf(to, "{\"version\": %d, \"state\": \"%s\",\n \"recordings\": [", INFO_VERSION,
		state_name(profile));
	for (size_t i = 0; i < profile->recordings.len; i++) {
		json_begin_item(i, 2, to);
		put_json_recording(&profile->recordings.data[i], to);
	}
	fputs("],\n \"events\": [", to);
	for (size_t i = 0; i < profile->tables.len; i++) {
		json_begin_item(i, 2, to);
		put_json_event(&profile->tables.data[i], to);
	}
	fputs("],\n \"domains\": [", to);
	for (size_t i = 0; i < profile->account_order.len; i++) {
		json_begin_item(i, 2, to);
		put_json_domain(profile, BY_ID(profile->accounts, profile->account_order.data[i]),
				to);
	}
	fputs("],\n \"images\": [", to);
	for (size_t i = 0; i < uses.len; i++) {
		json_begin_item(i, 2, to);
		put_json_image(profile, &uses.data[i], to);
	}
	fputs("],\n \"warnings\": [", to);
	json_warnings(&profile->warnings, to);
	fputs("]}\n", to);
	return NULL;
}

const struct report_format info_text_format = {
	.name = "text",
	.write = write_info_text,
};

const struct report_format info_json_format = {
	.name = "json",
	.holds_warnings = true,
	.write = write_info_json,
};
