/* Makes unwinding rules from Go's table, and knows the runtime's functions that are no callers. */
#include "frames.h"

#include "unwind/cfi.h"

/* The size of a frame changes twice for each return, and far fewer times in any real function. */
#define MAX_RUNS 4096

enum go_role {
	GO_CALLED,
	GO_ROOT,
	GO_SWITCHES, /* it moves the stack pointer, so only the frame pointer leads on */
	GO_HANDLES_SIGNAL,
	GO_INJECTED, /* a signal's handler made it look as if it had been called */
};

/* Older tables have no flags. The scheduler, under mcall, works for no goroutine. */
static const struct {
	const char *name;
	enum go_role role;
} known_roles[] = {
	{ "runtime.goexit", GO_ROOT },		 { "runtime.mcall", GO_ROOT },
	{ "runtime.mstart", GO_ROOT },		 { "runtime.rt0_go", GO_ROOT },
	{ "runtime.asmcgocall", GO_SWITCHES },	 { "runtime.cgocallback", GO_SWITCHES },
	{ "runtime.gogo", GO_SWITCHES },	 { "runtime.morestack", GO_SWITCHES },
	{ "runtime.nanotime1", GO_SWITCHES },	 { "runtime.systemstack", GO_SWITCHES },
	{ "runtime.walltime1", GO_SWITCHES },	 { "runtime.sigtramp", GO_HANDLES_SIGNAL },
	{ "runtime.asyncPreempt", GO_INJECTED }, { "runtime.sigpanic", GO_INJECTED },
};

static enum go_role role_of(const struct go_table *table, const struct go_function *function)
{
	AUTO_BUFFER struct buffer name = { 0 };

	if (go_table_name(table, function->name, &name))
		for (size_t i = 0; i < ARRAY_LEN(known_roles); i++)
			if (strcmp(buffer_string(&name), known_roles[i].name) == 0)
				return known_roles[i].role;
	if (function->flags & GO_TOP_FRAME)
		return GO_ROOT;
	return function->flags & GO_WRITES_SP ? GO_SWITCHES : GO_CALLED;
}

/* The return address is the lowest word of a frame, and the frame pointer lies just below it. */
static struct cfi_rule rule_with_link(const struct arch *arch, enum go_role role, int32_t size)
{
	const struct cfi_rule rule = {
		.cfa_register = arch->registers.sp,
		.cfa_offset = size,
		.is_outermost = role == GO_ROOT,
		.keeps_frame_pointer = size && role != GO_HANDLES_SIGNAL && role != GO_INJECTED,
		.is_frameless = !size && role == GO_CALLED,
		.saved_count = size ? 2 : 0,
		.saved = { { -size, arch->registers.return_address },
			   { -size - arch->frames.saved_ip, arch->registers.fp } },
	};

	/* A frame that ends below its start leads nowhere, and leaves the rest to the chain. */
	if (role == GO_CALLED || role == GO_ROOT)
		return rule;
	return (struct cfi_rule){ .cfa_register = arch->registers.sp,
				  .cfa_offset = -1,
				  .keeps_frame_pointer = rule.keeps_frame_pointer };
}

bool go_frame_rule(const struct go_table *table, const struct arch *arch, uint64_t address,
		   struct cfi_rule *rule)
{
	const int32_t pushed = arch->frames.pushed_by_call;
	struct go_function function;
	struct go_run size;

	if (!go_table_find(table, address, &function) ||
	    !go_table_value(table, &function, function.frame_sizes, address, MAX_RUNS, &size) ||
	    size.value < 0 || size.value > INT32_MAX - arch->frames.caller_sp)
		return false;

	const enum go_role role = role_of(table, &function);

	if (arch_has_link_register(arch)) {
		*rule = rule_with_link(arch, role, size.value);
		return true;
	}

	/* Go keeps frame pointers only on 64-bit machines, and in functions that have a frame. */
	const bool has_record = size.value && arch->word_size == sizeof(uint64_t);

	*rule = (struct cfi_rule){
		.cfa_register = arch->registers.sp,
		.cfa_offset = size.value + pushed,
		.is_outermost = role == GO_ROOT,
		.is_signal_frame = role == GO_INJECTED,
		.keeps_frame_pointer = has_record && role != GO_HANDLES_SIGNAL,
		.saved_count = has_record ? 2 : 1,
		.saved = { { -pushed, arch->registers.ip },
			   { -arch->frames.caller_sp, arch->registers.fp } },
	};
	/* Just after a prologue or an epilogue, the stack pointer is still what the table says. */
	if ((role != GO_SWITCHES || address == size.start) && role != GO_HANDLES_SIGNAL)
		return true;
	/* A frame of no size leads nowhere. */
	rule->cfa_offset = rule->keeps_frame_pointer ? arch->frames.caller_sp : 0;
	if (rule->keeps_frame_pointer)
		rule->cfa_register = arch->registers.fp;
	return true;
}
