/* Capstone is megabytes of tables to relocate, so it is loaded only when it is wanted. */
#include <xprof/symbolize/code.h>

#if __has_include(<capstone/capstone.h>)

#include <capstone/capstone.h>
#include <inttypes.h>
#include <string.h>

#include <xprof/base/library.h>
#include <xprof/symbolize/demangle.h>

#include "code_names.h"

#define TEXT_OF(number) #number
/* An instruction's layout changes with the major version. */
#define LIBRARY(major) "libcapstone.so." TEXT_OF(major)
#define FIND(function) LIBRARY_FIND(LIBRARY(CS_API_MAJOR), function)

struct capstone {
	csh handle;
	typeof(cs_disasm) *disassemble;
	typeof(cs_free) *free;
	typeof(cs_close) *close;
};

static void capstone_deinit(struct capstone *capstone)
{
	if (capstone->handle)
		capstone->close(&capstone->handle);
}

static struct error *capstone_init(struct capstone *capstone, const struct arch_code *isa)
{
	if (!isa->branch_target)
		return error_new("xprof cannot disassemble code of its architecture");

	typeof(cs_open) *open = FIND(cs_open);
	typeof(cs_option) *set = FIND(cs_option);

	if (!open)
		return error_new("cannot load %s; install Capstone (Debian: libcapstone%d)",
				 LIBRARY(CS_API_MAJOR), CS_API_MAJOR);
	capstone->disassemble = FIND(cs_disasm);
	capstone->free = FIND(cs_free);
	capstone->close = FIND(cs_close);
	if (!set || !capstone->disassemble || !capstone->free || !capstone->close ||
	    open((cs_arch)isa->capstone_arch, (cs_mode)isa->capstone_mode, &capstone->handle) != 0)
		return error_new(LIBRARY(CS_API_MAJOR) " did not start; install Capstone again");
	set(capstone->handle, CS_OPT_SYNTAX, (size_t)isa->capstone_syntax);
	return NULL;
}

static void describe(const struct function_code *code, const cs_insn *decoded, uint32_t offset,
		     struct buffer *text)
{
	uint64_t target;
	const bool is_direct =
		code->arch->code.branch_target(decoded->mnemonic, decoded->op_str, &target);
	const char *relocation = NULL;
	struct symbol_def symbol;

	for (uint32_t i = 0; !relocation && i < decoded->size; i++)
		relocation = map_get_pointer(&code->names->relocations, offset + i);
	if (*decoded->op_str)
		buffer_printf(text, "%-7s %s", decoded->mnemonic,
			      relocation && is_direct ? relocation : decoded->op_str);
	else
		buffer_printf(text, "%s", decoded->mnemonic);
	if (relocation && !is_direct)
		buffer_printf(text, "  # relocated to %s", relocation);
	if (relocation || !is_direct || !symtab_find(&code->names->functions, target, &symbol))
		return;
	buffer_printf(text, " <");
	if (symbol.start != code->address || target == symbol.start)
		demangle(symbol.name, text);
	if (target != symbol.start)
		buffer_printf(text, "+%#" PRIx64, target - symbol.start);
	buffer_printf(text, ">");
}

/* Decoding from the very next byte would show instructions that are not there. */
static uint32_t resume_at(const struct function_code *code, const u32_vec *starts, size_t *next,
			  uint32_t offset)
{
	const struct code_place *places = code->places.data;
	uint32_t end = offset + 1;

	if (code->arch->code.instruction_bytes)
		return (uint32_t)MIN(offset + code->arch->code.instruction_bytes, code->bytes.len);
	while (*next < starts->len && starts->data[*next] <= offset)
		++*next;
	while (end < code->bytes.len && (*next == starts->len || end < starts->data[*next]) &&
	       places[end].line == places[offset].line)
		end++;
	return end;
}

struct error *function_code_disassemble(struct function_code *code, const u32_vec *starts)
{
	CLEANUP(capstone_deinit) struct capstone capstone = { 0 };
	AUTO_BUFFER struct buffer text = { 0 };
	size_t next = 0;

	if (code->no_code || (code->no_code = capstone_init(&capstone, &code->arch->code)))
		return NULL;
	for (uint32_t at = 0, size; at < code->bytes.len; at += size) {
		cs_insn *decoded;

		text.len = 0;
		if (capstone.disassemble(capstone.handle, code->bytes.data + at,
					 code->bytes.len - at, code->address + at, 1, &decoded)) {
			size = decoded->size;
			describe(code, decoded, at, &text);
			capstone.free(decoded, 1);
		} else {
			size = resume_at(code, starts, &next, at) - at;
			buffer_printf(&text, "(not decoded: %u bytes)", size);
		}

		const char *kept =
			text.failed ? NULL : arena_copy(&code->strings, text.data, text.len);

		TRY_ALLOC(kept &&
			  vec_push(&code->instructions, (struct instruction){ at, size, kept }));
	}
	return NULL;
}

#else

struct error *function_code_disassemble(struct function_code *code, const u32_vec *starts)
{
	(void)starts;
	if (!code->no_code)
		code->no_code = error_new("xprof was built without Capstone; install "
					  "libcapstone-dev, and build it again");
	return NULL;
}

#endif
