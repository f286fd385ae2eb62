/* Opens an archive's ELF files and sources by build id. */
#include "archived.h"

#include <stdio.h>
#include <string.h>

#define LABEL "[archive] "

void archived_deinit(struct archived *archived)
{
	free(TAKE(archived->path));
	archive_destroy(TAKE(archived->archive));
}

/* A file that is damaged is as good as none: the reader of the recording reports the damage. */
static int extract(struct archived *archived, const struct part *part, enum file_role role,
		   const struct build_id *id, const char *path, const char **label)
{
	int fd = -1;

	if (!part->file || !id->size)
		return -1;
	if (!archived->path || strcmp(archived->path, part->file) != 0) {
		archived_deinit(archived);
		archived->path = strdup(part->file);
		error_destroy(archive_open(part->file, &archived->archive));
	}
	if (archived->archive)
		error_destroy(archive_extract(archived->archive, role, id, path, &fd, label));
	return fd;
}

bool archived_elf(struct archived *archived, const struct part *part, enum file_role role,
		  const struct build_id *id, struct found_file *found)
{
	CLEANUP(elf_file_deinit) struct elf_file file = { 0 };
	const char *label = "";
	int fd = extract(archived, part, role, id, NULL, &label);

	if (fd < 0)
		return false;

	AUTO_ERROR struct error *error = elf_file_init(&file, fd);

	if (error || !elf_file_is_build(&file, id))
		return false;
	found_file_deinit(found);
	found->elf = file;
	file = (struct elf_file){ 0 };
	snprintf(found->path, sizeof(found->path), LABEL "%s", label);
	return true;
}

int archived_source(struct archived *archived, const struct part *part, const struct build_id *id,
		    const char *path)
{
	const char *label;

	return extract(archived, part, ROLE_SOURCE, id, path, &label);
}

bool is_archived(const struct found_file *found)
{
	return strncmp(found->path, LABEL, strlen(LABEL)) == 0;
}
