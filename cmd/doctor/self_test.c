/* Runs the self-test's checks, and prints the versions and the results. */
#include "self_test.h"

#include <stdarg.h>
#include <stdio.h>

#include <xprof/collector/machine.h>
#include <xprof/xen/xen.h>

#include "cmd.h"

#define TIME_LIMIT (28 * NS_PER_S)

void self_test_tell(struct self_test *test, enum check_result result, const char *subject,
		    const char *format, ...)
{
	static const char *const words[] = {
		[CHECK_FAILED] = "fail", [CHECK_PASSED] = "pass", [CHECK_SKIPPED] = "skip"
	};
	char detail[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(detail, sizeof(detail), format, arguments);
	va_end(arguments);
	printf("%s  %-17s %s\n", words[result], subject, make_printable(detail));
	fflush(stdout);
	test->passed += result == CHECK_PASSED;
	test->failed += result == CHECK_FAILED;
}

static void print_versions(void)
{
	struct this_machine machine;

	this_machine_init(&machine, "");
	printf("xprof  %s, %s%s\n", XPROF_VERSION,
	       xen_known_releases() ? "for Xen " : "without Xen", xen_known_releases() ?: "");
	printf("Linux  %s, %s, %u CPU%s\n", machine.def.kernel_release, machine.def.architecture,
	       machine.def.cpus, machine.def.cpus == 1 ? "" : "s");
	printf("Xen    %s%s\n", *machine.def.xen_version ? machine.def.xen_version : "none",
	       xen_is_dom0() ? ", in dom0" : "");
	printf("CPU    %s\n\n", machine.def.cpu_model);
	fflush(stdout);
}

int self_test_run(void)
{
	struct self_test test = { .deadline = monotonic_ns() + TIME_LIMIT };

	print_versions();
	self_test_workload(&test);
	self_test_guests(&test);
	if (test.failed)
		printf("\n%u of %u checks did not pass.\n", test.failed, test.passed + test.failed);
	else
		printf("\nAll %u checks passed.\n", test.passed);
	return test.failed || fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
