/* The application that an entry is charged to, and the choice of entries by application. */
#pragma once

#include "profile.h"

/* Fills in the profile's programs and guest_applications, and its recordings' only_images. */
MUST_CHECK struct error *find_applications(struct profile *profile);

static inline struct binary function_binary(const struct profile *profile,
					    const struct function *function)
{
	const struct profile_image *image = profile_image(profile, function->image);

	return (struct binary){ image->name, image->path };
}

/* For a function that ran in that context, under these separations. */
struct binary application_of(const struct profile *profile, uint32_t context,
			     const struct function *function, uint32_t separate);

/* Whether the request's choice of images, and the recording's own, take the entry's samples. */
bool entry_is_chosen(const struct profile *profile, const struct entry *entry);

/* Whether there is any such choice. */
bool profile_chooses_images(const struct profile *profile);
