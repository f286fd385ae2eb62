/* Looks for the instructions that set the frame pointer, which a compiler may put after a test. */
#include "prologue_x86.h"

#include <elf.h>

bool prologue_lacks_frame_pointer(const struct arch *arch, struct cursor code)
{
	/* Both forms of a move from the stack pointer, and the xor by which a stack's root begins.
	 */
	static const char *const setters[] = { "\x89\xe5", "\x8b\xec", "\x31\xed" };

	if (arch->elf_machine != EM_X86_64 && arch->elf_machine != EM_386)
		return false;
	for (size_t i = 0; i < ARRAY_LEN(setters); i++)
		if (memmem(code.at, code.left, setters[i], strlen(setters[i])))
			return false;
	return true;
}
