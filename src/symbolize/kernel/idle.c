/* The one list of Linux's functions that wait, for the host and for guests. */
#include "idle.h"

#include <string.h>

/*
 * The section is not enough: it leaves out modules, Xen's halt, and the idle loop itself, where a
 * timer's interrupt lands once a sleep with interrupts off is over. Names that merely contain
 * "idle", such as idle_cpu and select_idle_sibling, run in interrupts.
 */
static const char *const idle_functions[] = {
	/* kernel/sched/idle.c and kernel/time/tick-sched.c */
	"cpu_startup_entry",
	"cpu_idle_loop",
	"do_idle",
	"cpu_idle_poll",
	"cpuidle_idle_call",
	"call_cpuidle",
	"default_idle_call",
	"schedule_idle",
	"tick_nohz_idle_enter",
	"tick_nohz_idle_exit",
	/* drivers/cpuidle */
	"cpuidle_enter",
	"cpuidle_enter_state",
	"cpuidle_enter_s2idle",
	"poll_idle",
	"default_enter_idle",
	/* arch/x86 */
	"arch_cpu_idle",
	"default_idle",
	"amd_e400_idle",
	"mwait_idle",
	"mwait_idle_with_hints",
	"native_halt",
	"native_safe_halt",
	"pv_native_safe_halt",
	"tdx_safe_halt",
	"xen_safe_halt",
	"acpi_processor_ffh_cstate_enter",
	/* arch/arm64, and drivers for its firmware */
	"cpu_do_idle",
	"psci_enter_idle_state",
	"psci_cpu_suspend_enter",
	"psci_enter_domain_idle_state",
	"__psci_enter_domain_idle_state",
	"acpi_idle_lpi_enter",
	"acpi_processor_ffh_lpi_enter",
	/* drivers/acpi/processor_idle.c and drivers/idle */
	"acpi_idle_do_entry",
	"acpi_idle_enter",
	"acpi_idle_enter_bm",
	"acpi_idle_enter_s2idle",
	"acpi_safe_halt",
	"io_idle",
	"intel_idle",
	"intel_idle_ibrs",
	"intel_idle_irq",
	"intel_idle_s2idle",
	"intel_idle_xstate",
};

static const struct {
	const char *name;
	enum idle_role role;
} xen_functions[] = {
	{ "xen_hypercall_sched_op", CODE_SCHED_OP },
	{ "xen_hypercall_sched_op_compat", CODE_SCHED_OP },
	/* Since XSA-466 there is no hypercall page, with its function for each hypercall. */
	{ "xen_hypercall_pv", CODE_HYPERCALL },
	{ "xen_hypercall_hvm", CODE_HYPERCALL },
	{ "xen_hypercall_amd", CODE_HYPERCALL },
	{ "xen_hypercall_intel", CODE_HYPERCALL },
	{ "xen_poll_irq", CODE_POLLS },
	{ "xen_poll_irq_timeout", CODE_POLLS },
	{ "xen_qlock_wait", CODE_POLLS },
	{ "xen_smp_send_call_function_ipi", CODE_YIELDS },
};

/* The compiler's copies of a function have suffixes, as in cpu_idle_poll.isra.0. */
static bool is_called(const char *symbol, size_t length, const char *name)
{
	return *symbol == *name && strncmp(symbol, name, length) == 0 && !name[length];
}

enum idle_role idle_role_of(const struct idle_section *section, struct location location)
{
	const uint64_t address = location.image->def.base + location.offset;
	struct symbol_def symbol;

	if (section->start && address >= section->start && address < section->end)
		return CODE_IDLES;
	if (!image_find_symbol(location, &symbol))
		return CODE_WORKS;

	const size_t length = strcspn(symbol.name, ". ");

	for (size_t i = 0; i < ARRAY_LEN(xen_functions); i++)
		if (is_called(symbol.name, length, xen_functions[i].name))
			return xen_functions[i].role;
	for (size_t i = 0; i < ARRAY_LEN(idle_functions); i++)
		if (is_called(symbol.name, length, idle_functions[i]))
			return CODE_IDLES;
	return CODE_WORKS;
}

bool idle_spins_at(struct location location)
{
	struct symbol_def symbol;

	if (!image_find_symbol(location, &symbol))
		return false;

	const size_t length = strcspn(symbol.name, ". ");

	return is_called(symbol.name, length, "cpu_idle_poll") ||
	       is_called(symbol.name, length, "poll_idle");
}

bool is_idling(enum idle_role innermost, enum idle_role caller)
{
	if (innermost == CODE_HYPERCALL)
		return caller == CODE_IDLES || caller == CODE_POLLS;
	/* The host's unwinder misreads the code that Xen writes there, so a caller may be unknown.
	 */
	if (innermost == CODE_SCHED_OP)
		return caller != CODE_YIELDS;
	return innermost == CODE_IDLES;
}
