/* Decodes a part's definitions, and drops those that refer to what is missing. */
#include "definitions.h"

#include <xprof/stream/kaslr.h>

#include "format.h"
#include "late_names.h"
#include "released_text.h"
#include "unnamed_functions.h"

#define MAX_HOLES (16U << 20)

static const char *get_string(struct definitions *defs, struct cursor *body)
{
	uint32_t size = cursor_bounded(body, STRING_MAX_BYTES);
	const uint8_t *bytes = cursor_take(body, size);

	if (!bytes || !size)
		return "";
	if (memchr(bytes, 0, size) || defs->strings.total > PART_MAX_STRING_BYTES) {
		cursor_fail(body);
		return "";
	}

	const char *copy = arena_copy(&defs->strings, bytes, size);

	defs->out_of_memory |= !copy;
	return copy ? copy : "";
}

static uint32_t get_u32(struct cursor *body)
{
	return cursor_bounded(body, UINT32_MAX);
}

static void get_reason(struct definitions *defs, struct cursor *body, struct reason *reason)
{
	struct cursor values = cursor_slice(body, cursor_varint(body));

	reason->code = get_u32(&values);
	reason->path = get_string(defs, &values);
	reason->detail = get_string(defs, &values);
	reason->number = cursor_varint(&values);

	/* It is only advice, and not worth the image's samples. */
	if (values.failed)
		reason->code = REASON_NONE;
}

static void get_build_id(struct cursor *body, struct build_id *id)
{
	id->size = (uint8_t)cursor_bounded(body, BUILD_ID_MAX);
	cursor_read(body, id->size, id->bytes);
}

static bool may_store(struct definitions *defs, struct cursor *body, size_t id, size_t len,
		      uint32_t limit)
{
	if (!body->failed && id && id <= limit && id > len)
		defs->holes += id - len;
	if (!id || id > limit || (id > len && defs->holes > MAX_HOLES))
		cursor_fail(body);
	return !body->failed;
}

#define STORE(defs, body, table, limit, id, value)                                \
	do {                                                                      \
		typeof((defs)->part.table) *table_ = &(defs)->part.table;         \
		if (!may_store(defs, body, id, table_->len, limit))               \
			break;                                                    \
		if ((id) >= table_->len && !vec_resize(table_, (size_t)(id) + 1)) \
			(defs)->out_of_memory = true;                             \
		else                                                              \
			table_->data[id] = (value);                               \
	} while (0)

static void add_machine(struct definitions *defs, struct cursor *body)
{
	struct machine_def machine;

	machine.host = get_string(defs, body);
	machine.kernel_release = get_string(defs, body);
	machine.architecture = get_string(defs, body);
	machine.cpu_model = get_string(defs, body);
	machine.xen_version = get_string(defs, body);
	machine.command = get_string(defs, body);
	machine.xprof_version = get_string(defs, body);
	machine.cpus = get_u32(body);
	machine.start_time = cursor_varint(body);
	machine.physical_cpus = get_added_field(body);
	machine.flags = get_added_field(body);

	struct cursor added = *body;

	machine.oprofile.is_set = get_u32(&added);
	machine.oprofile.separate = get_u32(&added);
	machine.oprofile.depth = get_u32(&added);
	machine.oprofile.cpu_khz = get_u32(&added);
	machine.oprofile.images = get_string(defs, &added);
	if (added.failed || !machine.oprofile.is_set)
		machine.oprofile = oprofile_from_command(machine.command);
	if (!body->failed)
		defs->part.machine = machine;
}

static void add_source(struct definitions *defs, struct cursor *body)
{
	uint32_t id = get_u32(body);
	struct source_def source;

	source.name = get_string(defs, body);
	source.event = get_string(defs, body);
	source.unit = get_string(defs, body);
	source.period = cursor_varint(body);
	source.drain_interval = cursor_varint(body);
	source.flags = get_u32(body);
	source.stack_bytes = get_added_field(body);
	STORE(defs, body, sources, MAX_SOURCES, id, source);
}

static void add_domain(struct definitions *defs, struct cursor *body)
{
	uint32_t id = get_u32(body);
	struct domain_def domain;

	domain.domid = get_u32(body);
	domain.kind = get_u32(body);
	domain.name = get_string(defs, body);
	domain.uuid = get_string(defs, body);
	STORE(defs, body, domains, MAX_DOMAINS, id, domain);
}

static void add_image(struct definitions *defs, struct cursor *body)
{
	uint32_t id = get_u32(body);
	struct image_def image = { 0 };

	image.layer = cursor_bounded(body, LAYER_COUNT - 1);
	image.domain = get_u32(body);
	image.name = get_string(defs, body);
	image.path = get_string(defs, body);
	get_build_id(body, &image.build_id);
	image.machine = get_u32(body);
	image.word_size = get_u32(body);
	image.placement = get_u32(body);
	image.base = cursor_varint(body);

	const char *sentence = get_string(defs, body);

	if (body->left)
		get_reason(defs, body, &image.why_unnamed);
	if (!image.why_unnamed.code)
		image.why_unnamed = reason_from_sentence(sentence, &defs->strings);
	image.flags = get_added_field(body);
	image.pid = get_added_field(body);
	image.own_pid = get_added_field(body);
	image.user = get_added_field(body);
	STORE(defs, body, images, MAX_IMAGES, id, image);
}

static void add_symbol(struct definitions *defs, struct cursor *body)
{
	uint32_t id = get_u32(body);
	struct symbol_def symbol = { 0 };

	symbol.image = get_u32(body);
	symbol.start = cursor_varint(body);
	symbol.size = cursor_varint(body);
	symbol.name = get_string(defs, body);
	symbol.aliases = body->left ? get_string(defs, body) : NULL;
	STORE(defs, body, symbols, MAX_SYMBOLS, id, symbol);
}

/* Until definitions_link, a named frame has no image, and its offset counts from its symbol. */
static void add_frames(struct definitions *defs, struct cursor *body)
{
	for (uint32_t id = get_u32(body); body->left; id++) {
		uint32_t head = get_u32(body);
		struct frame_def frame = { .symbol = head >> 1, .is_return = head & 1 };

		if (!frame.symbol)
			frame.image = get_u32(body);
		frame.offset = cursor_varint(body);
		STORE(defs, body, frames, MAX_FRAMES, id, frame);
	}
}

/* The usual case, a run that follows the last and has room. The cursor stays in registers. */
static uint32_t append_run(struct part *part, struct cursor *body, uint32_t caller, uint32_t run)
{
	struct cursor rest = *body;
	struct stack_def *nodes = part->stacks.data;
	const uint32_t first = (uint32_t)part->stacks.len;
	uint32_t id = first;

	for (; id < first + run; caller = id++) {
		nodes[id] = (struct stack_def){ caller, cursor_bounded(&rest, UINT32_MAX) };
		if (rest.failed)
			break;
	}
	part->stacks.len = id;
	*body = rest;
	return id;
}

static void add_stacks(struct definitions *defs, struct cursor *body)
{
	typeof(defs->part.stacks) *stacks = &defs->part.stacks;

	for (uint32_t id = get_u32(body); body->left;) {
		struct stack_def node = { .caller = cursor_bounded(body, id - 1) };
		uint32_t run = get_u32(body);

		if (id == stacks->len && (size_t)id + run <= MIN(stacks->cap, MAX_STACKS)) {
			id = append_run(&defs->part, body, node.caller, run);
			continue;
		}
		for (; run && !body->failed; run--) {
			node.frame = get_u32(body);
			STORE(defs, body, stacks, MAX_STACKS, id, node);
			node.caller = id++;
		}
	}
}

static void add_context(struct definitions *defs, struct cursor *body)
{
	uint32_t id = get_u32(body);
	struct context_def context = { 0 };

	context.source = get_u32(body);
	context.domain = get_u32(body);
	context.pid = get_u32(body) - 1;
	context.tid = get_u32(body) - 1;
	context.cpu = get_u32(body) - 1;
	context.vcpu = get_u32(body) - 1;
	context.flags = get_u32(body);
	context.comm = get_string(defs, body);
	context.cut = get_added_field(body);
	context.cut = context.flags & CONTEXT_CUT ? context.cut ?: CUT_UNEXPLAINED : CUT_NONE;
	if (context.flags & CONTEXT_PHYSICAL_CPU)
		context.cpu = get_added_field(body) - 1;
	if (context.flags & CONTEXT_SERVES && body->left) {
		context.serves.domid = get_u32(body);
		context.serves.name = get_string(defs, body);
		context.device = get_string(defs, body);
	}
	if (!context.serves.domid)
		context.flags &= ~(uint32_t)CONTEXT_SERVES;
	STORE(defs, body, contexts, MAX_CONTEXTS, id, context);
}

static void add_evidence(struct definitions *defs, struct cursor *body)
{
	uint32_t id = get_u32(body);
	struct evidence_def evidence = { 0 };

	evidence.image = get_u32(body);
	evidence.kind = get_u32(body);
	evidence.address = cursor_varint(body);
	if (evidence.kind == EVIDENCE_BUILD_NOTE) {
		get_build_id(body, &evidence.build_id);
	} else if (evidence.kind == EVIDENCE_TEXT) {
		if (cursor_varint(body) != sizeof(evidence.block_hashes))
			cursor_fail(body);
		cursor_read(body, sizeof(evidence.block_hashes), evidence.block_hashes);
	}
	STORE(defs, body, evidence, MAX_EVIDENCE, id, evidence);
}

static void add_note(struct definitions *defs, struct cursor *body)
{
	uint32_t id = get_u32(body);
	const char *text = get_string(defs, body);
	struct cursor values = *body;
	struct note note;

	note.code = get_u32(&values);
	note.domid = get_u32(&values);
	note.number = cursor_varint(&values);
	note.name = get_string(defs, &values);
	note.path = get_string(defs, &values);
	note.detail = get_string(defs, &values);
	if (values.failed)
		note = (struct note){ 0 };
	if (!note_code_is_known(note.code))
		note = (struct note){
			*text ? NOTE_SENTENCE : NOTE_NONE, note.domid, 0, "", "", text
		};
	STORE(defs, body, notes, MAX_NOTES, id, note);
}

struct error *definitions_add(struct definitions *defs, uint64_t type, struct cursor *body)
{
	static void (*const decoders[])(struct definitions *, struct cursor *) = {
		[RECORD_MACHINE] = add_machine,	  [RECORD_SOURCE] = add_source,
		[RECORD_DOMAIN] = add_domain,	  [RECORD_IMAGE] = add_image,
		[RECORD_SYMBOL] = add_symbol,	  [RECORD_FRAMES] = add_frames,
		[RECORD_STACKS] = add_stacks,	  [RECORD_CONTEXT] = add_context,
		[RECORD_EVIDENCE] = add_evidence, [RECORD_NOTE] = add_note,
	};

	if (type < ARRAY_LEN(decoders) && decoders[type])
		decoders[type](defs, body);
	return defs->out_of_memory ? error_no_memory() : NULL;
}

static struct error *link_stacks(struct definitions *defs)
{
	struct part *part = &defs->part;
	AUTO_FREE uint16_t *depths = calloc(part->stacks.len, sizeof(*depths));

	TRY_ALLOC(depths);
	defs->whole_stacks = part->stacks.len;
	for (size_t id = 1; id < part->stacks.len; id++) {
		struct stack_def *node = &part->stacks.data[id];

		if (IS_DEFINED(part->frames, node->frame, image) &&
		    (!node->caller || depths[node->caller]) &&
		    depths[node->caller] < STACK_DEPTH_MAX) {
			depths[id] = (uint16_t)(depths[node->caller] + 1);
		} else {
			*node = (struct stack_def){ 0 };
			defs->whole_stacks = MIN(defs->whole_stacks, id);
		}
	}
	return NULL;
}

struct error *definitions_link(struct definitions *defs)
{
	struct part *part = &defs->part;

	vec_each(image, &part->images)
		if (!IS_DEFINED(part->domains, image->domain, name))
			*image = (struct image_def){ 0 };
	vec_each(symbol, &part->symbols)
		if (!IS_DEFINED(part->images, symbol->image, name))
			*symbol = (struct symbol_def){ 0 };
	vec_each(evidence, &part->evidence)
		if (!IS_DEFINED(part->images, evidence->image, name))
			evidence->image = 0;
	vec_each(frame, &part->frames) {
		if (IS_DEFINED(part->symbols, frame->symbol, image)) {
			frame->image = part->symbols.data[frame->symbol].image;
			frame->offset += part->symbols.data[frame->symbol].start;
		} else if (!IS_DEFINED(part->images, frame->image, name)) {
			*frame = (struct frame_def){ 0 };
		}
	}
	vec_each(context, &part->contexts)
		if (!IS_DEFINED(part->sources, context->source, name) ||
		    !IS_DEFINED(part->domains, context->domain, name))
			*context = (struct context_def){ 0 };
	part->arch = arch_by_name(part->machine.architecture);
	TRY(late_names_apply(part));
	TRY(unnamed_functions_label(part, &defs->strings));
	TRY(kaslr_hide(part));
	return link_stacks(defs);
}

void definitions_deinit(struct definitions *defs)
{
	struct part *part = &defs->part;

	vec_deinit(&part->sources);
	vec_deinit(&part->domains);
	vec_deinit(&part->images);
	vec_deinit(&part->symbols);
	vec_deinit(&part->frames);
	vec_deinit(&part->stacks);
	vec_deinit(&part->contexts);
	vec_deinit(&part->evidence);
	vec_deinit(&part->notes);
	arena_deinit(&defs->strings);
}

struct error *definitions_reset(struct definitions *defs)
{
	struct part *part = &defs->part;

	definitions_deinit(defs);
	*part = (struct part){ .machine = { "", "", "", "", "", "", "", .oprofile.images = "" } };
	TRY_ALLOC(vec_resize(&part->sources, 1) && vec_resize(&part->domains, 1) &&
		  vec_resize(&part->images, 1) && vec_resize(&part->symbols, 1) &&
		  vec_resize(&part->frames, 1) && vec_resize(&part->stacks, 1) &&
		  vec_resize(&part->contexts, 1) && vec_resize(&part->evidence, 1) &&
		  vec_resize(&part->notes, 1));
	return NULL;
}
