/* Works out the sites that are not remembered yet. */
#include "sites.h"

#include <string.h>

#include "table_memory.h"
#include "user/prologues.h"

#define SETS (RETURN_SETS + SAMPLED_SETS)
#define SETS_BYTES (SETS * sizeof(struct site_set) + DEPTH_SITES * sizeof(struct site))

struct error *sites_init(struct sites *sites, bool wants_huge_pages)
{
	struct site_set *sets = table_memory_map(SETS_BYTES, wants_huge_pages);

	TRY_ALLOC(sets);
	*sites = (struct sites){ .sets = sets, .by_depth = (struct site *)(sets + SETS) };
	return NULL;
}

void sites_deinit(struct sites *sites)
{
	table_memory_unmap(TAKE(sites->sets), SETS_BYTES);
}

struct site_walk site_walk_begin(struct sites *sites, struct tasks *tasks,
				 const struct process *process, uint64_t time, bool unwinds)
{
	struct site_walk walk = { sites, tasks, process, time, 0, unwinds };
	uint32_t part = writer_part(tasks->writer);

	if (sites->part && sites->part != part)
		memset(sites->sets, 0, SETS_BYTES);
	sites->part = part;

	/* A sample from before a mapping must not be given that mapping's names. */
	if (process && time >= process->mapped_at)
		walk.key = sites_key(process, unwinds);
	return walk;
}

struct frame_rule site_walk_rule(const struct site_walk *walk, uint64_t address,
				 struct location *location, bool *is_return)
{
	const struct frame_rule rule = image_frame_rule(location, is_return);

	if (rule.method != METHOD_FRAME_POINTER || !location->image->cfi)
		return rule;

	const struct mapping *mapping =
		tasks_find_mapping(walk->tasks, walk->process, address, walk->time);

	return prologue_study(walk->tasks, mapping, *location)
		       ? image_frame_rule(location, is_return)
		       : rule;
}

bool site_walk_study(const struct site_walk *walk, uint64_t address, bool is_return,
		     uint32_t *frame, struct frame_rule *rule)
{
	struct location location;

	if (tasks_locate(walk->tasks, walk->process, address, walk->time, &location) == NOT_LOCATED)
		return false;
	*rule = site_walk_rule(walk, address, &location, &is_return);
	*frame = image_record_frame(walk->tasks->writer, location, is_return);
	return true;
}

static struct quick_rule quick_form_of(const struct frame_rule *rule, const struct arch *arch)
{
	if (rule->method == METHOD_CFI)
		return quick_rule_of(rule->cfi, arch);
	if (rule->may_skip_callers || rule->method == METHOD_NONE ||
	    (rule->function.after && arch_has_link_register(arch)))
		return (struct quick_rule){ .kind = QUICK_UNFIT };
	return quick_rule_of(NULL, arch);
}

const struct site *site_walk_learn(const struct site_walk *walk, uint64_t address, bool is_return,
				   struct site_set *set)
{
	struct site *site = &walk->sites->fleeting;
	struct frame_rule rule = { 0 };
	struct location location;
	const enum located located =
		tasks_locate(walk->tasks, walk->process, address, walk->time, &location);

	if (located == NOT_LOCATED)
		return NULL;
	if (walk->unwinds)
		rule = site_walk_rule(walk, address, &location, &is_return);

	const struct arch *arch =
		location.image->cfi ? location.image->cfi->arch : writer_arch(walk->tasks->writer);

	*site = (struct site){
		.address = address,
		.key = located == LOCATED ? walk->key : 0,
		.frame = image_record_frame(walk->tasks->writer, location, is_return),
		.rule = quick_form_of(&rule, arch),
		.may_be_outermost = rule.may_be_outermost,
		.why_cut = (uint8_t)rule.why_cut,
	};
	if (site->key) {
		set->sites[1] = set->sites[0];
		set->sites[0] = *site;
	}
	return site;
}
