/* A module whose thread spins beneath known callers, and gives way when the scheduler asks. */
#ifdef __KERNEL__ /* the linter has no kernel's headers */

#include <linux/kthread.h>
#include <linux/module.h>

static volatile unsigned long rounds;

static noinline void spin_in_module(void)
{
	for (int i = 0; i < 100000; i++)
		rounds++;
}

static noinline int spinner_main(void *unused)
{
	for (;;) {
		spin_in_module();
		cond_resched();
	}
	return 0;
}

static int __init spinner_init(void)
{
	return PTR_ERR_OR_ZERO(kthread_run(spinner_main, NULL, "spinner"));
}

module_init(spinner_init);
MODULE_LICENSE("unspecified"); /* the build wants the field */

#endif
