/* libpfm4 is megabytes of tables to relocate, so it is loaded only for a name that needs it. */
#include "names.h"

#if __has_include(<perfmon/pfmlib_perf_event.h>)

#include <inttypes.h>
#include <perfmon/pfmlib_perf_event.h>
#include <stdio.h>
#include <string.h>

#include <xprof/base/library.h>

#define FIND(function) LIBRARY_FIND("libpfm.so.4", function)

static struct {
	bool was_tried;
	const char *absence;
	typeof(pfm_get_os_event_encoding) *encode;
	typeof(pfm_find_event) *find;
	typeof(pfm_get_pmu_info) *pmu_info;
	typeof(pfm_get_event_info) *event_info;
	typeof(pfm_get_event_attr_info) *attr_info;
	typeof(pfm_get_event_next) *next;
	typeof(pfm_strerror) *strerror;
} pfm;

/* A newer library has more models than this header. */
#define EACH_MODEL(id) for (pfm_pmu_t id = PFM_PMU_NONE; (id) < 2 * PFM_PMU_MAX; (id)++)

static bool is_core_model(pfm_pmu_t id, pfm_pmu_info_t *model)
{
	*model = (pfm_pmu_info_t){ .size = sizeof(*model) };
	return pfm.pmu_info(id, model) == PFM_SUCCESS && model->is_present &&
	       model->type == PFM_PMU_TYPE_CORE;
}

static bool load(void)
{
	if (pfm.was_tried)
		return pfm.encode;
	pfm.was_tried = true;
	pfm.absence = "the CPU's own names need libpfm4; install it";

	typeof(pfm_initialize) *initialize = FIND(pfm_initialize);
	pfm_pmu_info_t model;

	if (!initialize || !(pfm.find = FIND(pfm_find_event)) ||
	    !(pfm.pmu_info = FIND(pfm_get_pmu_info)) ||
	    !(pfm.event_info = FIND(pfm_get_event_info)) ||
	    !(pfm.attr_info = FIND(pfm_get_event_attr_info)) ||
	    !(pfm.next = FIND(pfm_get_event_next)) || !(pfm.strerror = FIND(pfm_strerror)))
		return false;
	pfm.absence = "libpfm4 does not know this CPU; update it, or give a code such as r01c2";
	if (initialize() != PFM_SUCCESS)
		return false;
	EACH_MODEL(id)
	if (is_core_model(id, &model))
		pfm.absence = NULL;
	pfm.encode = FIND(pfm_get_os_event_encoding);
	return pfm.encode;
}

const char *vendor_absence(void)
{
	load();
	return pfm.absence;
}

static bool describe(int index, pfm_event_info_t *info)
{
	*info = (pfm_event_info_t){ .size = sizeof(*info) };
	return index >= 0 && pfm.event_info(index, PFM_OS_NONE, info) == PFM_SUCCESS;
}

static bool describe_mask(const pfm_event_info_t *info, int index, pfm_event_attr_info_t *mask)
{
	*mask = (pfm_event_attr_info_t){ .size = sizeof(*mask) };
	return pfm.attr_info(info->idx, index, PFM_OS_NONE, mask) == PFM_SUCCESS &&
	       mask->type == PFM_ATTR_UMASK;
}

/* Of [MODEL::]NAME[:MASK...], with '.' for ':' as the vendors' manuals have it. */
static bool describe_named(const char *text, pfm_event_info_t *info)
{
	const char *model_end = strstr(text, "::");
	const char *name = model_end ? model_end + 2 : text;
	char bare[256];

	set_text(bare, MIN(sizeof(bare), (size_t)(name - text) + strcspn(name, ":.") + 1), text);
	return describe(pfm.find(bare), info);
}

static bool counts_cycles(const struct event *event, int index)
{
	pfm_event_info_t info;
	pfm_pmu_info_t model;

	return describe(index, &info) && is_core_model(info.pmu, &model) &&
	       event->config == core_cycles_code(model.name);
}

static int encode(const char *text, struct event *event)
{
	struct perf_event_attr attr = { .size = sizeof(attr) };
	pfm_perf_encode_arg_t request = { .attr = &attr, .size = sizeof(request) };
	int result = pfm.encode(text, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &request);

	if (result != PFM_SUCCESS)
		return result;
	event_describe(attr.type, attr.config, event);
	SET_TEXT(event->name, text);
	event->config1 = attr.config1;
	event->config2 = attr.config2;
	event->exclude_user = attr.exclude_user;
	event->exclude_kernel = event->exclude_hypervisor = attr.exclude_kernel;
	if (counts_cycles(event, request.idx))
		event->unit = "cycles";
	return result;
}

static void suggest(struct suggestion *search)
{
	pfm_event_info_t info;
	pfm_pmu_info_t model;

	EACH_MODEL(id)
	if (is_core_model(id, &model))
		for (int at = model.first_event; describe(at, &info); at = pfm.next(at))
			suggestion_consider(search, info.name);
}

/* Any model's own PMU but the first has a type that sysfs gives, and may have CPUs of its own. */
static struct error *find_pmu(const char *text, struct event *event)
{
	pfm_event_info_t info;
	pfm_pmu_info_t model;
	bool is_core = describe_named(text, &info) && is_core_model(info.pmu, &model);

	if (event->type >= PERF_TYPE_MAX || (is_core && event->type == PERF_TYPE_RAW))
		TRY(pmu_identify(event));
	return NULL;
}

struct error *vendor_parse(const char *text, struct suggestion *search, struct event *event,
			   bool *found)
{
	pfm_event_info_t info;

	*found = load() && describe_named(text, &info);
	if (!*found) {
		if (pfm.encode)
			suggest(search);
		return NULL;
	}

	int result = encode(text, event);

	if (result != PFM_SUCCESS)
		return error_new("%s: %s; see xprof list --all %s", text, pfm.strerror(result),
				 info.name);
	return find_pmu(text, event);
}

/* A number that the event has no use for would count nothing, and pass for a true zero. */
struct error *vendor_parse_masked(const char *name, uint64_t mask, struct suggestion *search,
				  struct event *event, bool *found)
{
	pfm_event_attr_info_t known;
	pfm_event_info_t info;
	uint64_t covered = 0;
	char text[256];

	if (!load() || !describe_named(name, &info))
		return vendor_parse(name, search, event, found);
	for (int i = 0; i < info.nattrs; i++) {
		if (!describe_mask(&info, i, &known))
			continue;
		snprintf(text, sizeof(text), "%s:%s", name, known.name);
		if (known.code == mask && !known.equiv)
			return vendor_parse(text, search, event, found);
		covered |= known.code & ~mask ? 0 : known.code;
	}
	/* With 0, which OProfile's users write to reach the next field, it has its default. */
	snprintf(text, sizeof(text), mask && covered == mask ? "%s:%#" PRIx64 : "%s", name, mask);
	TRY(vendor_parse(text, search, event, found));
	if (mask && core_unit_mask(event->config) != mask)
		return error_new("%s has no unit mask %#" PRIx64 "; see xprof list --all %s", name,
				 mask, info.name);
	return NULL;
}

static struct error *visit(const struct event_visitor *visitor, const char *text,
			   const char *description)
{
	struct event event;

	if (encode(text, &event) != PFM_SUCCESS)
		return NULL;
	TRY(find_pmu(text, &event));
	return visitor->visit(visitor->context, &event, description ?: "");
}

static struct error *list_event(const pfm_pmu_info_t *model, const pfm_event_info_t *info,
				const struct event_visitor *visitor)
{
	pfm_event_attr_info_t mask;
	pfm_event_info_t first;
	char text[256];
	/* Where two models have the name, it means the first one's. */
	bool is_hidden = !describe_named(info->name, &first) || first.pmu != info->pmu;
	int length = snprintf(text, sizeof(text), "%.30s%s%.100s", is_hidden ? model->name : "",
			      is_hidden ? "::" : "", info->name);

	TRY(visit(visitor, text, info->desc));
	for (int i = 0; i < info->nattrs; i++) {
		if (!describe_mask(info, i, &mask))
			continue;
		snprintf(text + length, sizeof(text) - (size_t)length, ":%s", mask.name);
		TRY(visit(visitor, text, mask.desc));
	}
	return NULL;
}

struct error *vendor_list(const struct event_visitor *visitor)
{
	pfm_event_info_t info;
	pfm_pmu_info_t model;

	if (vendor_absence())
		return error_new("%s", vendor_absence());
	EACH_MODEL(id)
	if (is_core_model(id, &model))
		for (int at = model.first_event; describe(at, &info); at = pfm.next(at))
			TRY(list_event(&model, &info, visitor));
	return NULL;
}

#else

#pragma GCC diagnostic ignored "-Wunused-parameter"

const char *vendor_absence(void)
{
	return "xprof was built without the CPU's own names; install libpfm4-dev, and build it "
	       "again";
}

struct error *vendor_parse(const char *text, struct suggestion *search, struct event *event,
			   bool *found)
{
	*found = false;
	return NULL;
}

struct error *vendor_parse_masked(const char *name, uint64_t mask, struct suggestion *search,
				  struct event *event, bool *found)
{
	return vendor_parse(name, search, event, found);
}

struct error *vendor_list(const struct event_visitor *visitor)
{
	return error_new("%s", vendor_absence());
}

#endif
