/* PMU/TERM,TERM=VALUE/, encoded as the PMU's folder in sysfs says. */
#include "names.h"

#include <fnmatch.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>

#include <xprof/base/io.h>

static int64_t pmu_type(const char *pmu)
{
	return read_number(sysfs_path(PMUS "/%s/type", pmu).text, -1);
}

static uint64_t *config_named(const char *name, struct event *event)
{
	if (strcmp(name, "config") == 0)
		return &event->config;
	if (strcmp(name, "config1") == 0)
		return &event->config1;
	return strcmp(name, "config2") == 0 ? &event->config2 : NULL;
}

static bool find_format(const char *pmu, const char *term, char *format, size_t size)
{
	if (read_line(sysfs_path(PMUS "/%s/format/%s", pmu, term).text, format, size))
		return true;
	/* Xen hides the PMU from dom0's kernel, and xenoprof counts all the same. */
	if (pmu_type(pmu) >= 0 || !core_term_format(term))
		return false;
	set_text(format, size, core_term_format(term));
	return true;
}

/* A format such as config:0-7,32-35 takes the value's bits from the lowest up. */
static struct error *place_bits(const char *term, char *format, uint64_t value, struct event *event)
{
	CLEANUP(u32_vec_deinit) u32_vec bits = { 0 };
	uint64_t *config = config_named(strsep(&format, ":"), event);

	if (!config || !format)
		return error_new("xprof does not know where this kernel puts the term %s", term);
	TRY(parse_number_list(format, 63, &bits));
	vec_each(bit, &bits) {
		*config = (*config & ~(UINT64_C(1) << *bit)) | (value & 1) << *bit;
		value >>= 1;
	}
	return value ? error_new("the value of %s does not fit its %zu bits", term, bits.len)
		     : NULL;
}

static struct error *unknown_term(const struct event *event, const char *term)
{
	CLEANUP(string_vec_deinit) string_vec paths = { 0 };
	struct suggestion search = { .typed = term };

	TRY(sysfs_glob(sysfs_path(PMUS "/%s/[ef][vo]*/*", event->pmu).text, &paths));
	vec_each(path, &paths)
		suggestion_consider(&search, basename(*path));
	return error_new("the PMU %s has no event or term '%s'; %ssee xprof list", event->pmu, term,
			 search.advice);
}

static struct error *apply_setting(char *text, struct event *event)
{
	const char *term = strsep(&text, "=");
	uint64_t *config = config_named(term, event);
	uint64_t value = 1;
	char format[128];

	if (strcmp(term, "name") == 0 && text && *text) {
		SET_TEXT(event->name, text);
		return NULL;
	}
	if (text && !parse_code(text, &value))
		return error_new("%s=%s needs a number, such as 60 or 0x3c", term, text);

	bool is_period = strcmp(term, "period") == 0;

	if (is_period || strcmp(term, "freq") == 0) {
		if (!text || !value || value > (is_period ? INT64_MAX : NS_PER_S))
			return error_new("%s needs a rate, as in period=100000 or freq=999", term);
		event->rate = is_period ? (struct rate){ .count = value }
					: (struct rate){ .frequency = value };
		return NULL;
	}
	if (config) {
		*config = value;
		return NULL;
	}
	if (!*event->pmu)
		return error_new("unknown term '%s'; this event takes period, freq and name", term);
	if (!is_plain_word(term) || !find_format(event->pmu, term, format, sizeof(format)))
		return unknown_term(event, term);
	return place_bits(term, format, value, event);
}

static struct error *apply_alias(const char *alias, const char *settings, struct event *event)
{
	CLEANUP(string_vec_deinit) string_vec items = { 0 };
	char scale[64];

	TRY(parse_list(settings, &items));
	vec_each(item, &items)
		TRY(apply_setting(*item, event));
	if (read_line(sysfs_path(PMUS "/%s/events/%s.scale", event->pmu, alias).text, scale,
		      sizeof(scale)))
		event->scale = strtod(scale, NULL);
	if (read_line(sysfs_path(PMUS "/%s/events/%s.unit", event->pmu, alias).text,
		      event->scaled_unit, sizeof(event->scaled_unit)) &&
	    event->scale == 0)
		event->scale = 1;
	return NULL;
}

static struct error *apply_term(char *term, struct event *event)
{
	struct suggestion search = { .typed = term };
	bool is_core = pmu_is_core(event->pmu);
	struct event named;
	char settings[256];

	if (is_core && parse_raw_event(term, &named)) {
		event->config |= named.config;
		return NULL;
	}
	if (is_core && generic_find(&search, &named) && event_is_hardware(&named)) {
		if (event->config)
			return error_new(
				"the other terms cannot change a generic event such as %s; "
				"give its code instead",
				term);
		event->type = named.type;
		event->config = named.config;
		event->unit = named.unit;
		return NULL;
	}
	if (*event->pmu && is_plain_word(term) &&
	    read_line(sysfs_path(PMUS "/%s/events/%s", event->pmu, term).text, settings,
		      sizeof(settings)))
		return apply_alias(term, settings, event);
	return apply_setting(term, event);
}

static struct error *begin_event(const char *pmu, struct event *event)
{
	struct suggestion search = { .typed = pmu };
	bool is_plain = is_plain_word(pmu) && strlen(pmu) < sizeof(event->pmu);
	int64_t type = is_plain ? pmu_type(pmu) : -1;

	/* As in cycles/period=100000/. */
	if (type < 0 && generic_find(&search, event))
		return NULL;
	if (type < 0 && strcmp(pmu, "cpu") != 0)
		return error_new("this machine has no PMU named '%s'; see xprof list", pmu);
	*event = (struct event){ .unit = "events",
				 .type = type < 0 ? PERF_TYPE_RAW : (uint32_t)type };
	SET_TEXT(event->pmu, pmu);
	return NULL;
}

struct error *pmu_parse(const char *pmu, const char *terms, struct event *event)
{
	CLEANUP(string_vec_deinit) string_vec items = { 0 };

	TRY(begin_event(pmu, event));
	event->name[0] = '\0';
	if (*terms)
		TRY(parse_list(terms, &items));
	else if (*event->pmu && pmu_is_core(event->pmu))
		return error_new("%s// names no event; see xprof list", pmu);
	else if (fnmatch("@(intel_pt|intel_bts|cs_etm|arm_spe*)", pmu, FNM_EXTMATCH) == 0)
		return error_new("%s writes a trace, and xprof takes only samples; use perf", pmu);

	bool is_generic = !*event->pmu;

	vec_each(item, &items) {
		uint64_t config = event->config;

		TRY(apply_term(*item, event));
		if (is_generic && event->config != config)
			return error_new(
				"'%s' cannot change a generic event; give its code instead", *item);
		is_generic = !*event->pmu || event->type == PERF_TYPE_HARDWARE ||
			     event->type == PERF_TYPE_HW_CACHE;
	}
	if (event->type == PERF_TYPE_SOFTWARE && event->config <= PERF_COUNT_SW_TASK_CLOCK)
		event->unit = TIME_UNIT;
	return NULL;
}

/* Cuts a path that ends in PMU/REST after the PMU, and gives that. */
static const char *cut_at_pmu(char *path)
{
	char *pmu = path + strlen(sysfs_path(PMUS "/").text);

	return strsep(&pmu, "/");
}

struct error *pmu_identify(struct event *event)
{
	CLEANUP(string_vec_deinit) string_vec paths = { 0 };

	TRY(sysfs_glob(sysfs_path(PMUS "/*/type").text, &paths));
	vec_each(path, &paths)
		if (read_number(*path, -1) == event->type)
			SET_TEXT(event->pmu, cut_at_pmu(*path));
	return NULL;
}

struct error *pmu_list(const struct event_visitor *visitor)
{
	CLEANUP(string_vec_deinit) string_vec paths = { 0 };

	TRY(sysfs_glob(sysfs_path(PMUS "/*/events/*").text, &paths));
	vec_each(path, &paths) {
		const char *alias = basename(*path);
		const char *pmu = cut_at_pmu(*path);
		struct event event;

		if (strchr(alias, '.'))
			continue;

		/* Some need a value from the user. */
		AUTO_ERROR struct error *incomplete = pmu_parse(pmu, alias, &event);

		if (incomplete)
			continue;
		snprintf(event.name, sizeof(event.name), "%s/%s/", pmu, alias);
		TRY(visitor->visit(visitor->context, &event, event.scaled_unit));
	}
	return NULL;
}
