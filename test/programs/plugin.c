/* A library whose work() spends its time in a function called NAME. */
#include "spin.h"

#ifndef NAME
#define NAME in_plugin
#endif

SPINNER(NAME)

void work(double seconds);
void work(double seconds)
{
	spin_for(NAME, seconds);
}
