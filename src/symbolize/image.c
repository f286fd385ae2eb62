/* Looks up symbols and unwind rules in an image, and defines its frames in the recording. */
#include "image.h"

#include <stdarg.h>
#include <stdio.h>

#include <xprof/stream/kaslr.h>

void image_init(struct image *image, enum layer layer, uint32_t domain, const char *name,
		enum reason_code why_unnamed)
{
	*image = (struct image){ .def = { .layer = layer,
					  .domain = domain,
					  .name = name,
					  .path = "",
					  .why_unnamed.code = why_unnamed } };
}

void image_deinit(struct image *image)
{
	arena_deinit(&image->strings);
	vec_deinit(&image->evidence);
	map_deinit(&image->prologues);
}

const char *image_text(struct image *image, const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	int size = vasprintf(&text, format, args);

	va_end(args);
	if (size < 0)
		return "[out of memory]";

	const char *copy = arena_copy(&image->strings, text, (size_t)size);

	free(text);
	return copy ? copy : "[out of memory]";
}

void image_describe_file(struct image *image, const struct elf_file *file)
{
	image->def.build_id = file->build_id;
	image->def.machine = file->machine;
	image->def.word_size = file->word_size;
	if (elf_file_is_go(file))
		image->def.flags |= IMAGE_IS_GO;
	if (image->def.placement == PLACED_IN_FILE && !elf_file_code_bias(file, &image->def.base))
		image->def.base = NO_CODE_BIAS;
}

static bool link_address(const struct image *image, uint64_t offset, uint64_t *address)
{
	*address = offset + image->bias;
	return !image->file || elf_file_address_of(image->file, offset, address);
}

static const struct cfi_rule *find_cfi_rule(struct location location)
{
	uint64_t address;

	if (!location.image->cfi || !link_address(location.image, location.offset, &address))
		return location.image->located_rule;
	return cfi_find(location.image->cfi, address);
}

static enum cut_reason why_no_table(const struct image *image)
{
	if (image->def.why_unnamed.code == UNNAMED_GUEST_NOT_IN_ROOT)
		return CUT_GUEST_NOT_IN_ROOT;
	return image->def.why_unnamed.code == UNNAMED_FILE_UNUSABLE ? CUT_FILE_UNUSABLE
								    : CUT_NO_UNWIND_TABLE;
}

static bool is_named(struct location location, const char *name)
{
	struct symbol_def symbol;

	return image_find_symbol(location, &symbol) && strcmp(symbol.name, name) == 0;
}

/* Boost's is within a function that has no table. */
static bool is_known_root(struct location before, struct location after)
{
	return is_named(after, "__start_context") || is_named(after, "__startcontext") ||
	       is_named(before, "make_fcontext");
}

/*
 * Some return addresses were put on the stack, and not left there by a call: that of a signal's
 * trampoline, and that at the root of a coroutine, which is mostly a function's first byte.
 */
static bool find_planted(struct location *location, const struct cfi_rule *rule,
			 struct frame_rule *planted)
{
	static const struct cfi_rule root = { .is_outermost = true };
	const struct location next = { location->image, location->offset + 1 };
	const struct cfi_rule *after = rule ?: find_cfi_rule(next);
	struct symbol_def symbol;

	*planted = (struct frame_rule){ .method = METHOD_CFI,
					.why_cut = CUT_UNWIND_FAILED,
					.may_be_outermost = true,
					.cfi = &root };
	if (after && after->is_signal_frame) {
		planted->cfi = after;
	} else if (!is_known_root(*location, next)) {
		if (rule || !after || !after->is_frameless || image_find_symbol(*location, &symbol))
			return false;
		planted->why_cut = CUT_NONE;
		planted->may_be_outermost = false;
	}
	*location = next;
	return true;
}

static bool hides_its_caller(struct location location)
{
	struct symbol_def function;

	return location.image->prologues.len && image_find_symbol(location, &function) &&
	       map_get(&location.image->prologues, function.start) == PROLOGUE_LACKS;
}

/* The vDSO's, and musl's. */
static bool is_undescribed_trampoline(struct location location)
{
	const struct arch *arch = location.image->cfi->arch;

	return arch && arch->frames.signal_registers &&
	       (is_named(location, "__kernel_rt_sigreturn") || is_named(location, "__restore_rt"));
}

struct extent image_find_extent(struct location location)
{
	const struct image *image = location.image;
	struct symbol_def function;
	uint64_t address = location.offset;

	if (!image_find_symbol(location, &function) &&
	    !(image->cfi && link_address(image, location.offset, &address) &&
	      cfi_find_function(image->cfi, address, &function)))
		return (struct extent){ 0 };
	return (struct extent){ (uint32_t)MIN(address - function.start, UINT32_MAX),
				(uint32_t)MIN(function.start + function.size - address,
					      UINT32_MAX) };
}

/* Generated code does not say which machine it is for. */
static bool may_have_link(const struct image *image)
{
	return !image->def.machine ||
	       arch_has_link_register(arch_by_elf_machine(image->def.machine));
}

static struct frame_rule rule_without_table(struct location location, bool is_return)
{
	const struct image *image = location.image;
	const struct extent function = !is_return && may_have_link(image)
					       ? image_find_extent(location)
					       : (struct extent){ 0 };

	if (hides_its_caller(location))
		return (struct frame_rule){ .method = function.after ? METHOD_LINK : METHOD_NONE,
					    .why_cut = CUT_NO_UNWIND_TABLE,
					    .function = function };
	return (struct frame_rule){ .method = METHOD_FRAME_POINTER,
				    .why_cut = why_no_table(image),
				    .may_be_outermost = image->cfi,
				    .may_skip_callers = image->def.flags & IMAGE_MAY_SKIP_CALLERS,
				    .function = function };
}

struct frame_rule image_frame_rule(struct location *location, bool *is_return)
{
	static const struct cfi_rule signal_context = { .is_signal_frame = true,
							.is_signal_context = true };
	const struct image *image = location->image;
	const struct cfi_rule *rule = find_cfi_rule(*location);
	struct frame_rule planted;

	if (!rule && image->cfi && image->cfi->met_hole)
		return end_of_walk(CUT_GUEST_NOT_RESIDENT);
	if (image->cfi && (!rule || rule->is_frameless || rule->is_signal_frame)) {
		const struct location next = { location->image, location->offset + *is_return };

		if (is_undescribed_trampoline(next)) {
			*location = next;
			*is_return = false;
			rule = &signal_context;
		} else if (*is_return && find_planted(location, rule, &planted)) {
			*is_return = false;
			return planted;
		}
	}
	if (!rule)
		return rule_without_table(*location, *is_return);
	return (struct frame_rule){ .method = METHOD_CFI,
				    .why_cut = CUT_UNWIND_FAILED,
				    .may_be_outermost = true,
				    .cfi = rule };
}

bool image_find_symbol(struct location location, struct symbol_def *symbol)
{
	const struct image *image = location.image;
	uint64_t address;

	if (location.offset - image->located.start < image->located.size) {
		*symbol = image->located;
		return true;
	}
	if (!image->symbols || !link_address(image, location.offset, &address) ||
	    !(symtab_find(image->symbols, address, symbol) ||
	      (image->cfi && image->def.domain != HOST_DOMAIN &&
	       cfi_find_function(image->cfi, address, symbol))))
		return false;
	symbol->start += location.offset - address;
	return true;
}

static void define_image(struct writer *writer, struct image *image)
{
	struct image_def def = image->def;

	if (def.placement != PLACED_IN_FILE)
		def.base = 0;
	image->recorded =
		(struct recorded_id){ writer_part(writer), writer_define_image(writer, &def) };
	image->evidence_written = 0;
}

static void define_evidence(struct writer *writer, struct image *image)
{
	struct evidence_def seen = image->evidence.data[image->evidence_written++];

	seen.image = image->recorded.id;
	seen.address -= image->def.base;
	writer_define_evidence(writer, &seen);
}

uint32_t image_record_frame(struct writer *writer, struct location location, bool is_return)
{
	struct image *image = location.image;

	if (image->recorded.part != writer_part(writer))
		define_image(writer, image);
	while (image->evidence_written < image->evidence.len)
		define_evidence(writer, image);
	if (is_upper_half(location.offset) &&
	    kaslr_must_hide(writer_arch(writer), &image->def, location.offset))
		location.offset = 0;

	uint32_t frame = writer_find_frame(writer, image->recorded.id, location.offset, is_return);
	struct symbol_def symbol;

	if (frame)
		return frame;
	return writer_define_frame(writer, image->recorded.id, location.offset, is_return,
				   image_find_symbol(location, &symbol) ? &symbol : NULL);
}
