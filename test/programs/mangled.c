/* Functions with the symbols that rustc and g++ give them. */
#include "spin.h"

void rust_v0(uint64_t count) __asm__("_RNvNtCs1234_7mycrate5inner4spin");
void rust_legacy(uint64_t count) __asm__("_ZN7mycrate12Foo$LT$T$GT$4spin17h0123456789abcdefE");
void cxx(uint64_t count) __asm__("_ZNKSt8functionIFviEEclEi");

SPINNER(rust_v0)
SPINNER(rust_legacy)
SPINNER(cxx)

int main(void)
{
	spin_for(rust_v0, 0.05);
	spin_for(rust_legacy, 0.05);
	spin_for(cxx, 0.05);
	return 0;
}
