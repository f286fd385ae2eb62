/* OProfile's specifications choose by application, which only a whole profile can tell. */
#include <xprof/report/archive.h>

#include "applications.h"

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

struct error *sample_test_init(struct sample_test *test, const struct profile *profile)
{
	*test = (struct sample_test){ 0 };
	if (!profile_chooses_images(profile))
		return NULL;

	struct chosen *chosen = calloc(1, sizeof(*chosen));

	TRY_ALLOC(chosen);
	*test = (struct sample_test){ passes, chosen };
	vec_each(entry, &profile->entries) {
		const struct context *context = profile_context(profile, entry->context);

		if (!entry_is_chosen(profile, entry))
			continue;
		make_key(&chosen->key,
			 profile_domain(profile, context_domain(profile, context))->domid,
			 context->pid, context->tid, context->comm ?: "",
			 function_binary(profile, entry_function(profile, entry)));
		TRY_ALLOC(!chosen->key.failed &&
			  intern_add(&chosen->keys, chosen->key.data, chosen->key.len));
	}
	return NULL;
}

void sample_test_deinit(struct sample_test *test)
{
	struct chosen *chosen = TAKE(test->opaque);

	if (!chosen)
		return;
	intern_deinit(&chosen->keys);
	buffer_deinit(&chosen->key);
	free(chosen);
}
