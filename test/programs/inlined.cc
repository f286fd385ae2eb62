// inlined SECONDS: time in inlined templates and lambdas, and in two functions that call each
// other.
#include <algorithm>
#include <functional>
#include <map>
#include <vector>

#include "spin.h"

static volatile uint64_t sink;

namespace app
{
inline __attribute__((always_inline)) void innermost(uint64_t count)
{
	for (; count; count--)
		sink = sink * 3 + count;
}

inline __attribute__((always_inline)) void middle(uint64_t count)
{
	innermost(count);
	sink = 0;
}

__attribute__((noinline)) void physical(uint64_t count)
{
	middle(count);
}

__attribute__((noinline)) void pong(int depth);

__attribute__((noinline)) void ping(int depth)
{
	depth ? pong(depth - 1) : physical(200000 + sink);
	sink = 0;
}

void pong(int depth)
{
	ping(depth);
	sink = 0;
}

__attribute__((noinline)) void shuffle(void)
{
	std::vector<uint64_t> numbers;
	std::map<uint64_t, int> seen;
	std::function<void(int)> add = [&](int i) { numbers.push_back(i * 7919 % 1013); };

	for (int i = 0; i < 2000; i++)
		add(i);
	std::sort(numbers.begin(), numbers.end(), [](uint64_t a, uint64_t b) { return a > b; });
	for (uint64_t number : numbers)
		sink = seen[number]++;
}
} // namespace app

int main(int argc, char **argv)
{
	double seconds = argc > 1 ? strtod(argv[1], NULL) : 1;

	for (int round = 0; thread_seconds() < seconds; round++) {
		app::ping(round % 5);
		app::shuffle();
	}
	return 0;
}
