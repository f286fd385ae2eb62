/* OProfile's specifications choose by application, which only a whole sheet can tell. */
#include <xprof/report/archive.h>

#include "oprofile/sheet.h"

struct chosen {
	struct intern keys;
	struct buffer key;
};

static void make_key(struct buffer *key, uint32_t domid, uint32_t pid, uint32_t tid,
		     const char *comm, struct binary image)
{
	const uint32_t numbers[] = { domid, pid, tid };

	key->len = 0;
	buffer_append(key, numbers, sizeof(numbers));
	buffer_append(key, comm, strlen(comm) + 1);
	buffer_append(key, image.name, strlen(image.name) + 1);
	buffer_append(key, image.path, strlen(image.path));
}

static bool passes(void *opaque, const struct domain_def *domain, const struct context_def *context,
		   const struct image_def *image)
{
	struct chosen *chosen = opaque;

	make_key(&chosen->key, domain->domid, context->pid, context->tid, context->comm,
		 (struct binary){ *image->name ? image->name : UNKNOWN_NAME, image->path });
	return !chosen->key.failed && intern_find(&chosen->keys, chosen->key.data, chosen->key.len);
}

static bool chooses_images(const struct side_hits *side)
{
	const struct image_choice *choice = &side->selection->choice;

	vec_each(run, &side->runs)
		if (run->images.len)
			return true;
	return side->sheet->options->no_dependents || choice->images.len || choice->libraries.len ||
	       choice->excluded.len || choice->excluded_libraries.len;
}

struct error *sheet_test_init(struct sample_test *test, struct sheet *sheet)
{
	const struct side_hits *side = sheet->sides;

	*test = (struct sample_test){ 0 };
	if (!chooses_images(side))
		return NULL;

	struct chosen *chosen = calloc(1, sizeof(*chosen));

	TRY_ALLOC(chosen);
	*test = (struct sample_test){ passes, chosen };
	vec_each(hit, &side->hits) {
		const struct task *task = BY_ID(side->tasks, hit->task);
		const uint32_t image = BY_ID(sheet->symbols, hit->symbol)->image;
		uint32_t app;

		TRY(find_application(sheet, task, hit->symbol,
				     BY_ID(side->runs, task->run)->setup.separate, &app));
		if (!is_chosen(side, task, app, image) ||
		    (sheet->options->no_dependents && app != image && !task->domain->is_guest))
			continue;
		make_key(&chosen->key, task->domain->domid, task->context.pid, task->context.tid,
			 task->context.comm ?: "", *sheet_binary(sheet, image));
		TRY_ALLOC(!chosen->key.failed &&
			  intern_add(&chosen->keys, chosen->key.data, chosen->key.len));
	}
	return NULL;
}

void sheet_test_deinit(struct sample_test *test)
{
	struct chosen *chosen = TAKE(test->opaque);

	if (!chosen)
		return;
	intern_deinit(&chosen->keys);
	buffer_deinit(&chosen->key);
	free(chosen);
}
