/* Which capabilities each use needs, and dropping the rest. */
#include <xprof/collector/collector.h>

#include <errno.h>
#include <sys/auxv.h>
#include <sys/capability.h>
#include <sys/prctl.h>

#include <xprof/base/io.h>

#define BIT(capability) (UINT64_C(1) << (capability))

/*
 * Before CAP_PERFMON and CAP_CHECKPOINT_RESTORE, and at Debian's level 3, only
 * CAP_SYS_ADMIN does.
 */
static uint64_t sampling_capabilities(void)
{
	bool needs_admin = !CAP_IS_SUPPORTED(CAP_CHECKPOINT_RESTORE) ||
			   read_number("/proc/sys/kernel/perf_event_paranoid", 2) > 2;
	cap_flag_value_t has_perfmon = CAP_CLEAR;
	cap_t held = cap_get_proc();

	if (held)
		cap_get_flag(held, CAP_PERFMON, CAP_PERMITTED, &has_perfmon);
	cap_free(held);
	return BIT(CAP_PERFMON) | (needs_admin || !has_perfmon ? BIT(CAP_SYS_ADMIN) : 0);
}

static uint64_t capabilities_for(unsigned int uses)
{
	uint64_t wanted = 0;

	if (uses & PRIVILEGES_TO_SAMPLE)
		wanted |= sampling_capabilities() | BIT(CAP_IPC_LOCK);
	if (uses & PRIVILEGES_TO_READ)
		wanted |= sampling_capabilities() | BIT(CAP_SYSLOG);

	/* For anyone but root these would reach files and processes that the user cannot. */
	if (getuid() != 0)
		return wanted;
	if (uses & PRIVILEGES_TO_SAMPLE)
		wanted |= BIT(CAP_SYS_PTRACE) | BIT(CAP_KILL) | BIT(CAP_DAC_READ_SEARCH);
	if (uses & PRIVILEGES_TO_READ)
		wanted |= BIT(CAP_SYS_PTRACE) | BIT(CAP_DAC_READ_SEARCH) |
			  BIT(CAP_CHECKPOINT_RESTORE);
	if (uses & PRIVILEGES_TO_READ) /* nothing less lists the BPF programs that are loaded */
		wanted |= BIT(CAP_SYS_ADMIN);
	if (uses & PRIVILEGES_TO_WRITE)
		wanted |= BIT(CAP_DAC_OVERRIDE) | BIT(CAP_FOWNER);
	if (uses & PRIVILEGES_TO_GUARD)
		wanted |= BIT(CAP_SYS_RESOURCE);
	return wanted;
}

struct error *privileges_keep(unsigned int uses)
{
	if (getuid() != geteuid() || getgid() != getegid())
		return error_new(
			"xprof must not be set-user-ID or set-group-ID; give it file capabilities "
			"instead, as xprof(1) says");

	uint64_t wanted = capabilities_for(uses);
	cap_t held = cap_get_proc();

	TRY_ALLOC(held);
	for (cap_value_t capability = 0; capability < 64; capability++) {
		cap_flag_value_t permitted = CAP_CLEAR;

		if (cap_get_flag(held, capability, CAP_PERMITTED, &permitted) < 0)
			break;

		cap_flag_value_t value = wanted & BIT(capability) ? permitted : CAP_CLEAR;

		cap_set_flag(held, CAP_PERMITTED, 1, &capability, value);
		cap_set_flag(held, CAP_EFFECTIVE, 1, &capability, value);
	}

	int errnum = cap_set_proc(held) < 0 ? errno : 0;

	cap_free(held);
	return errnum ? error_system(errnum, "cannot drop capabilities") : NULL;
}

struct error *privileges_limit_granted(unsigned int uses)
{
	return getuid() != 0 && getauxval(AT_SECURE) ? privileges_keep(uses) : NULL;
}

struct error *privileges_disown(void)
{
	return getauxval(AT_SECURE) && (getuid() != 0 || geteuid() != 0) ? privileges_keep(0)
									 : NULL;
}

struct error *privileges_renounce(void)
{
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return error_system(errno, "cannot give up privileges");
	return privileges_keep(0);
}
