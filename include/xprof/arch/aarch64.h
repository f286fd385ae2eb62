/* Only for files that are arm64's by nature, such as Xen's vCPU context. */
#pragma once

/* DWARF's numbers, which are also perf's. x0 to x28 come before. */
enum {
	AARCH64_FP = 29,
	AARCH64_LR = 30,
	AARCH64_SP = 31,
	AARCH64_PC = 32,
};
