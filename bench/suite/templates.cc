/* templates SECONDS: a large optimised C++ program, whose time is nearly all in inlined code. */
#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <map>
#include <regex>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

/* Each kind has its own copy of every container and algorithm. */
template <size_t kind> struct item {
	size_t key;
	std::string text;
};

template <size_t kind> static size_t work(size_t seed)
{
	static const std::regex pattern("[0-9]*7[0-9]");
	std::unordered_map<std::string, item<kind>> by_text;
	std::map<size_t, item<kind>> by_key;
	std::vector<item<kind>> items;

	for (int i = 0; i < 500; i++) {
		seed = seed * 6364136223846793005U + kind + 1;
		items.push_back({ seed >> 40, std::to_string(seed >> 50) });
	}
	std::stable_sort(items.begin(), items.end(),
			 [](const auto &a, const auto &b) { return a.text < b.text; });
	for (const auto &each : items)
		by_text[each.text] = by_key[each.key] = each;
	return seed + by_text.size() + std::regex_match(items[0].text, pattern);
}

template <size_t... kinds> static size_t work_all(size_t seed, std::index_sequence<kinds...>)
{
	((seed = work<kinds>(seed)), ...);
	return seed;
}

/* NOLINTNEXTLINE(bugprone-exception-escape): ending is the right answer to any of them */
int main(int argc, char **argv)
{
	const double ticks = argc > 1 ? strtod(argv[1], nullptr) * CLOCKS_PER_SEC : 0;
	volatile size_t seed = 1;

	while (static_cast<double>(clock()) < ticks)
		seed = work_all(seed, std::make_index_sequence<100>());
	return 0;
}
