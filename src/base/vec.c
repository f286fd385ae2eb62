/* Grows a vector: the slow path of vec.h. */
#include <xprof/base/vec.h>

#include <string.h>

bool vec_grow(void *address_of_data, size_t *cap, size_t needed, size_t element_size)
{
	size_t grown = MAX(MAX(needed, *cap + *cap / 2), 8);
	void *data;

	memcpy(&data, address_of_data, sizeof(data));
	data = reallocarray(data, grown, element_size);
	if (!data)
		return false;
	memcpy(address_of_data, &data, sizeof(data));
	*cap = grown;
	return true;
}
