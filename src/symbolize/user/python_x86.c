/* Knows the forms of Python's stub on x86-64, as its perf map has no unwind tables. */
#include "python_x86.h"

#include <xprof/arch/x86_64.h>

#define ENDBR64 "\xf3\x0f\x1e\xfa" /* which either form may begin with */
#define ENDBR64_BYTES 4

static const struct stub_form {
	const char *code;
	uint8_t size;
	uint8_t framed_at; /* it has a frame of one word from here on, but for its last byte */
	bool saves_fp;
} forms[] = {
	/* sub $8, %rsp; call *%rcx; add $8, %rsp; ret */
	{ "\x48\x83\xec\x08\xff\xd1\x48\x83\xc4\x08\xc3", 11, 4, false },
	/* push %rbp; mov %rsp, %rbp; call *%rcx; pop %rbp; ret */
	{ "\x55\x48\x89\xe5\xff\xd1\x5d\xc3", 8, 1, true },
};

static bool take_code(struct cursor *code, const char *expected, size_t size)
{
	return size <= code->left && memcmp(code->at, expected, size) == 0 &&
	       cursor_take(code, size);
}

size_t python_stub_size(struct cursor code)
{
	const size_t total = code.left;

	take_code(&code, ENDBR64, ENDBR64_BYTES);
	for (size_t i = 0; i < ARRAY_LEN(forms); i++)
		if (take_code(&code, forms[i].code, forms[i].size))
			return total - code.left;
	return 0;
}

bool python_stub_rule(const struct arch *arch, uint64_t size, uint64_t offset,
		      struct cfi_rule *rule)
{
	for (const struct stub_form *form = forms; form < forms + ARRAY_LEN(forms); form++) {
		const uint64_t before = size - form->size;

		if (arch->elf_machine != EM_X86_64 || (before && before != ENDBR64_BYTES) ||
		    offset >= size)
			continue;

		const bool is_framed = offset >= before + form->framed_at && offset + 1 < size;

		*rule = (struct cfi_rule){ .cfa_register = X86_64_SP,
					   .cfa_offset = is_framed ? 16 : 8,
					   .keeps_frame_pointer = is_framed && form->saves_fp,
					   .saved_count = is_framed && form->saves_fp ? 2 : 1,
					   .saved = { { -8, X86_64_IP }, { -16, X86_64_BP } } };
		return true;
	}
	return false;
}
