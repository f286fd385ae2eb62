/* Gives ids to what samples refer to, and defines each once in a part. */
#include "writer_state.h"

/* It has a size of its own, so that it can take more values without ending its record. */
static void put_reason(struct writer *writer, const struct reason *reason)
{
	struct buffer record = writer->body;

	writer->body = (struct buffer){ 0 };
	put(writer, reason->code);
	put_string(writer, reason->path ?: "");
	put_string(writer, reason->detail ?: "");
	put(writer, reason->number);

	AUTO_BUFFER struct buffer values = writer->body;

	writer->body = record;
	writer->body.failed |= values.failed;
	put_bytes(writer, values.data, values.len);
}

static void end_definition(struct writer *writer, enum record_type type)
{
	end_record(writer, type, 0, &writer->definitions);
	writer_flush_if_full(writer);
}

uint32_t writer_define_source(struct writer *writer, const struct source_def *source)
{
	if (!vec_push(&writer->tables.source_periods, source->period))
		return out_of_memory(writer);
	put(writer, writer->tables.source_periods.len);
	put_string(writer, source->name);
	put_string(writer, source->event);
	put_string(writer, source->unit);
	put(writer, source->period);
	put(writer, source->drain_interval);
	put(writer, source->flags);
	put(writer, source->stack_bytes);
	end_definition(writer, RECORD_SOURCE);
	return (uint32_t)writer->tables.source_periods.len;
}

uint32_t writer_define_domain(struct writer *writer, const struct domain_def *domain)
{
	put(writer, ++writer->tables.domains);
	put(writer, domain->domid);
	put(writer, domain->kind);
	put_string(writer, domain->name);
	put_string(writer, domain->uuid);
	end_definition(writer, RECORD_DOMAIN);
	return writer->tables.domains;
}

void writer_define_domain_as(struct writer *writer, uint32_t alias, const struct domain_def *domain)
{
	if (!map_put(&writer->tables.domain_ids, alias, writer_define_domain(writer, domain)))
		out_of_memory(writer);
}

uint32_t writer_define_image(struct writer *writer, const struct image_def *image)
{
	if (!vec_resize(&writer->tables.images, writer->tables.images.len + 1))
		return out_of_memory(writer);
	put(writer, writer->tables.images.len);
	put(writer, image->layer);
	put_domain(writer, image->domain);
	put_string(writer, image->name);
	put_string(writer, image->path);
	put_bytes(writer, image->build_id.bytes, image->build_id.size);
	put(writer, image->machine);
	put(writer, image->word_size);
	put(writer, image->placement);
	put(writer, image->base);
	put_string(writer, ""); /* where xprof 0.1.0 had a sentence for the reason */
	put_reason(writer, &image->why_unnamed);
	put(writer, image->flags);
	if (image->pid) {
		put(writer, image->pid);
		put(writer, image->own_pid);
		put(writer, image->user);
	}
	end_definition(writer, RECORD_IMAGE);
	return (uint32_t)writer->tables.images.len;
}

void writer_define_evidence(struct writer *writer, const struct evidence_def *evidence)
{
	put(writer, ++writer->tables.evidence);
	put(writer, evidence->image);
	put(writer, evidence->kind);
	put(writer, evidence->address);
	if (evidence->kind == EVIDENCE_BUILD_NOTE)
		put_bytes(writer, evidence->build_id.bytes, evidence->build_id.size);
	else if (evidence->kind == EVIDENCE_TEXT)
		put_bytes(writer, evidence->block_hashes, sizeof(evidence->block_hashes));
	end_definition(writer, RECORD_EVIDENCE);
}

void writer_add_note(struct writer *writer, const struct note *note)
{
	AUTO_BUFFER struct buffer key = { 0 };

	note_pack(note, &key);

	size_t known = writer->tables.notes.keys.len;
	uint32_t id = key.failed ? 0 : intern_add(&writer->tables.notes, key.data, key.len);

	if (!id)
		out_of_memory(writer);
	if (id <= known)
		return;
	put(writer, id);
	put_string(writer, note_format(note).text); /* for readers that do not know the code */
	put(writer, note->code);
	put(writer, note->domid);
	put(writer, note->number);
	put_string(writer, note->name ?: "");
	put_string(writer, note->path ?: "");
	put_string(writer, note->detail ?: "");
	end_definition(writer, RECORD_NOTE);
}

uint32_t writer_intern_context(struct writer *writer, const struct context_def *context)
{
	struct tables *tables = &writer->tables;
	struct buffer *body = &writer->body;
	size_t known = tables->contexts.keys.len;
	const bool is_physical = context->flags & CONTEXT_PHYSICAL_CPU;

	if (writer->error)
		return 0;

	/* The encoded fields are the key. Adding one turns NO_NUMBER into 0. */
	put(writer, context->source);
	put_domain(writer, context->domain);
	put(writer, context->pid + 1);
	put(writer, context->tid + 1);
	put(writer, is_physical ? 0 : context->cpu + 1);
	put(writer, context->vcpu + 1);
	put(writer, context->flags | (context->cut ? CONTEXT_CUT : 0U) |
			    (context->serves.domid ? CONTEXT_SERVES : 0U));
	put_string(writer, context->comm);
	if (context->cut || is_physical || context->serves.domid)
		put(writer, context->cut);
	if (is_physical)
		put(writer, context->cpu + 1);
	if (context->serves.domid) {
		put(writer, context->serves.domid);
		put_string(writer, context->serves.name);
		put_string(writer, context->device);
	}

	size_t size = body->len;
	uint32_t id = body->failed ? 0 : intern_add(&tables->contexts, body->data, size);

	body->len = 0;
	if (id && id <= known)
		return id;
	if (!id ||
	    !vec_push(&tables->context_periods, tables->source_periods.data[context->source - 1]))
		return out_of_memory(writer);
	put(writer, id);
	buffer_append(body, intern_get(&tables->contexts, id), size);
	end_definition(writer, RECORD_CONTEXT);
	return id;
}

uint32_t writer_find_frame(const struct writer *writer, uint32_t image, uint64_t offset,
			   bool is_return)
{
	if (!image)
		return 0;
	return (uint32_t)map_get(&writer->tables.images.data[image - 1].frames[is_return], offset);
}

static uint32_t define_symbol(struct writer *writer, uint32_t image,
			      const struct symbol_def *symbol)
{
	put(writer, ++writer->tables.symbols);
	put(writer, image);
	put(writer, symbol->start);
	put(writer, symbol->size);
	put_string(writer, symbol->is_unnamed ? "" : symbol->name);
	if (symbol->aliases && *symbol->aliases)
		put_string(writer, symbol->aliases);
	end_definition(writer, RECORD_SYMBOL);
	return writer->tables.symbols;
}

void writer_withdraw_symbol(struct writer *writer, uint32_t image, uint64_t start)
{
	define_symbol(writer, image, &(struct symbol_def){ .start = start, .name = "" });
}

static uint32_t intern_symbol(struct writer *writer, uint32_t image,
			      const struct symbol_def *symbol)
{
	struct map *symbols = &writer->tables.images.data[image - 1].symbols;
	/* A function that had only bounds may get its name later. */
	const uint64_t key = symbol->is_unnamed || !*symbol->name ? ~symbol->start : symbol->start;
	uint32_t id = (uint32_t)map_get(symbols, key);

	if (id)
		return id;
	id = define_symbol(writer, image, symbol);
	return map_put(symbols, key, id) ? id : out_of_memory(writer);
}

uint32_t writer_define_frame(struct writer *writer, uint32_t image, uint64_t offset, bool is_return,
			     const struct symbol_def *symbol)
{
	if (writer->error)
		return 0;

	uint32_t symbol_id = symbol ? intern_symbol(writer, image, symbol) : 0;
	uint32_t id = ++writer->tables.frames;

	if (!map_put(&writer->tables.images.data[image - 1].frames[is_return], offset, id))
		return out_of_memory(writer);
	buffer_varint(&writer->frames, (uint64_t)symbol_id << 1 | is_return);
	if (!symbol)
		buffer_varint(&writer->frames, image);
	buffer_varint(&writer->frames, symbol ? offset - symbol->start : offset);
	writer_flush_if_full(writer);
	return id;
}
