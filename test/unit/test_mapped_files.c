/*
 * A program is overwritten by one of the same size and time, at each moment at which the resolver
 * could be kept waiting. It must get its own function's name or none.
 */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <xprof/base/io.h>

#include "symbolize/user/files.h"
#include "testing.h"

#define FUNCTION_ADDRESS 0x1000
#define MOST_REQUESTS 12

enum id_kind {
	NO_ID,
	WITH_ID,
	ID_KINDS
};

struct program {
	Elf64_Ehdr header;
	Elf64_Shdr sections[5];
	Elf64_Sym symbols[2];
	char strings[16];
	Elf64_Nhdr note;
	char owner[4], id[8];
};

struct scene {
	enum id_kind id_kind;
	uint16_t machine;
	char path[64];
	int sockets[2];
	pthread_t broker;
	atomic_bool is_running;
	atomic_int answers_left; /* until the program ends and is overwritten */
	struct broker_link link;
	struct image_options options;
	struct file_finder finder;
	struct file_set files;
};

static bool whole_seconds, other_device;
static time_t seconds_ahead;

/* Stands in for libc's, to give the times that a file system with coarse stamps would. */
int fstat(int fd, struct stat *buf)
{
	int result = fstatat(fd, "", buf, AT_EMPTY_PATH);

	buf->st_ctim.tv_sec += seconds_ahead;
	buf->st_dev += other_device;
	if (whole_seconds)
		buf->st_ctim.tv_nsec = buf->st_mtim.tv_nsec = 0;
	return result;
}

static Elf64_Shdr section(uint32_t type, size_t offset, size_t size)
{
	return (Elf64_Shdr){ .sh_type = type, .sh_offset = offset, .sh_size = size };
}

/* As `cp -p` does. The function's name, of five letters, is the build id too. */
static void overwrite(const struct scene *scene, const char *name)
{
	struct program program = {
		.header = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
					 ELFDATA2LSB, EV_CURRENT },
			    .e_type = ET_EXEC,
			    .e_machine = scene->machine,
			    .e_version = EV_CURRENT,
			    .e_shoff = offsetof(struct program, sections),
			    .e_shentsize = sizeof(Elf64_Shdr),
			    .e_shnum = scene->id_kind == NO_ID ? 4 : 5 },
		.sections[1] = { .sh_type = SHT_PROGBITS,
				 .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
				 .sh_addr = FUNCTION_ADDRESS,
				 .sh_size = 16 },
		.sections[2] = section(SHT_SYMTAB, offsetof(struct program, symbols),
				       sizeof(program.symbols)),
		.sections[3] = section(SHT_STRTAB, offsetof(struct program, strings),
				       sizeof(program.strings)),
		.sections[4] = section(SHT_NOTE, offsetof(struct program, note), 24),
		.symbols[1] = { 1, ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), 0, 1, FUNCTION_ADDRESS,
				16 },
		.note = { sizeof(program.owner), sizeof(program.id), NT_GNU_BUILD_ID },
		.owner = "GNU",
	};
	AUTO_CLOSE int fd = open(scene->path, O_WRONLY | O_CLOEXEC);

	program.sections[2].sh_link = 3;
	program.sections[2].sh_entsize = sizeof(Elf64_Sym);
	snprintf(program.strings + 1, sizeof(program.strings) - 1, "%s", name);
	SET_TEXT(program.id, name);
	if (write(fd, &program, sizeof(program)) != sizeof(program) ||
	    futimens(fd, (struct timespec[]){ { 1, 1 }, { 1, 1 } }) < 0)
		abort();
}

static void end_and_overwrite(struct scene *scene)
{
	scene->is_running = false;
	overwrite(scene, "later");
}

static void *serve(void *argument)
{
	struct scene *scene = argument;
	struct request request;

	while (recv(scene->sockets[1], &request, sizeof(request), 0) > 0) {
		bool found = request.type == REQUEST_OPEN_MAPPED &&
			     strcmp(request.path, scene->path) == 0 &&
			     (scene->is_running || request.route == ROUTE_OWN_ROOT);
		AUTO_CLOSE int fd = found ? open(scene->path, O_RDONLY | O_CLOEXEC) : -1;

		if (request.type == REQUEST_COPY_VDSO) {
			fd = open(scene->path, O_RDONLY | O_CLOEXEC);
			found = true;
		}
		if (--scene->answers_left == 0)
			end_and_overwrite(scene);
		broker_reply(scene->sockets[1], found ? NULL : error_system(ENOENT, "cannot open"),
			     fd);
	}
	return NULL;
}

static void scene_init(struct scene *scene, enum id_kind id_kind)
{
	*scene = (struct scene){ .id_kind = id_kind,
				 .machine = EM_X86_64,
				 .path = "/tmp/xprof-mapped-XXXXXX" };
	require(close(mkstemp(scene->path)) == 0);
	require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, scene->sockets) == 0);
	require(pthread_create(&scene->broker, NULL, serve, scene) == 0);
	scene->link.socket = scene->sockets[0];
	file_finder_init(&scene->finder, &scene->link, &scene->options);
	file_set_init(&scene->files, &scene->finder, false);
}

static void scene_deinit(struct scene *scene)
{
	file_set_deinit(&scene->files);
	file_finder_deinit(&scene->finder);
	close(scene->sockets[0]);
	pthread_join(scene->broker, NULL);
	close(scene->sockets[1]);
	unlink(scene->path);
}

struct run {
	struct sighting sighting;
	union {
		struct mapping_message mapping;
		char room[sizeof(struct mapping_message) + 64];
	};
	struct mapped_file *file;
};

static void start(struct scene *scene, const char *name, struct run *run)
{
	struct stat status;

	overwrite(scene, name);
	require(stat(scene->path, &status) == 0);
	memset(run, 0, sizeof(*run));
	run->sighting = (struct sighting){ .task = 1, .wall_time = clock_ns(CLOCK_REALTIME) };
	run->mapping.device = status.st_dev;
	run->mapping.inode = status.st_ino;
	snprintf(run->room + offsetof(struct mapping_message, path), 64, "%s", scene->path);
	scene->is_running = true;
}

static void see_mapping(struct scene *scene, struct run *run)
{
	assert_ok(file_set_get(&scene->files, &run->mapping, &run->sighting, &run->file));
}

static const char *name_of_sample(const struct scene *scene, const struct run *run)
{
	struct symbol_def symbol;

	if (run->file->state != FILE_SETTLED)
		file_set_settle(&scene->files, run->file, &run->sighting);
	if (run->file->program.image.symbols &&
	    symtab_find(run->file->program.image.symbols, FUNCTION_ADDRESS, &symbol))
		return symbol.name;
	assert_true(run->file->program.image.def.why_unnamed.code);
	return "";
}

static void overwritten_while_the_resolver_waits(void **state UNUSED)
{
	for (enum id_kind kind = 0; kind < ID_KINDS; kind++) {
		for (int answers = 1; answers <= MOST_REQUESTS + 1; answers++) {
			struct scene scene;
			struct run run;

			scene_init(&scene, kind);
			start(&scene, "first", &run);
			scene.answers_left = answers <= MOST_REQUESTS ? answers : 0;
			see_mapping(&scene, &run);

			const char *name = name_of_sample(&scene, &run);

			if (*name || scene.is_running)
				assert_string_equal(name, "first");
			scene_deinit(&scene);
		}
	}
}

static void overwritten_before_the_resolver_looks(void **state UNUSED)
{
	for (enum id_kind kind = 0; kind < ID_KINDS; kind++) {
		struct scene scene;
		struct run run;

		scene_init(&scene, kind);
		start(&scene, "first", &run);
		end_and_overwrite(&scene);
		see_mapping(&scene, &run);
		assert_string_equal(name_of_sample(&scene, &run), "");
		scene_deinit(&scene);
	}
}

static void overwritten_before_the_first_sample(void **state UNUSED)
{
	for (enum id_kind kind = 0; kind < ID_KINDS; kind++) {
		struct scene scene;
		struct run run;

		scene_init(&scene, kind);
		start(&scene, "first", &run);
		see_mapping(&scene, &run);
		end_and_overwrite(&scene);
		assert_string_equal(name_of_sample(&scene, &run), kind == NO_ID ? "first" : "");
		scene_deinit(&scene);
	}
}

static void each_of_many_quick_builds_has_its_own_names(void **state UNUSED)
{
	for (enum id_kind kind = 0; kind < ID_KINDS; kind++) {
		struct scene scene;

		scene_init(&scene, kind);
		for (int build = 0; build < 50; build++) {
			struct run run;
			char name[16];

			snprintf(name, sizeof(name), "v%04d", build);
			start(&scene, name, &run);
			see_mapping(&scene, &run);
			assert_string_equal(name_of_sample(&scene, &run), name);
		}
		scene_deinit(&scene);
	}
}

static void an_inode_number_that_is_in_use_again(void **state UNUSED)
{
	struct scene scene;
	struct run run;
	long generation = 0;

	scene_init(&scene, WITH_ID);

	AUTO_CLOSE int fd = open(scene.path, O_RDONLY | O_CLOEXEC);
	bool is_told = ioctl(fd, FS_IOC_GETVERSION, &generation) == 0 && generation;

	for (uint32_t later = 0; is_told && later < 2; later++) {
		start(&scene, "first", &run);
		run.mapping.generation = (uint32_t)generation + later;
		see_mapping(&scene, &run);
		assert_string_equal(name_of_sample(&scene, &run), later ? "" : "first");
	}
	scene_deinit(&scene);
	if (!is_told)
		skip();
}

static void a_file_server_whose_clock_is_ahead(void **state UNUSED)
{
	struct scene scene;
	struct run run;

	scene_init(&scene, WITH_ID);
	seconds_ahead = 3600;
	start(&scene, "first", &run);
	see_mapping(&scene, &run);
	assert_string_equal(name_of_sample(&scene, &run), "first");
	seconds_ahead = 0;
	scene_deinit(&scene);
}

/* As on btrfs or an overlay. */
static void an_ended_process_on_a_device_with_two_numbers(void **state UNUSED)
{
	struct scene scene;
	struct run run;

	scene_init(&scene, WITH_ID);
	other_device = true;
	start(&scene, "first", &run);
	see_mapping(&scene, &run);
	start(&scene, "later", &run);
	scene.is_running = false;
	run.sighting.wall_time += 10 * NS_PER_S;
	see_mapping(&scene, &run);
	assert_string_equal(name_of_sample(&scene, &run), "later");
	other_device = false;
	scene_deinit(&scene);
}

static void the_vdsos_of_i386_and_x32_are_kept_apart(void **state UNUSED)
{
	struct scene scene;

	scene_init(&scene, WITH_ID);
	for (int turn = 0; turn < 4; turn++) {
		const char *name = turn % 2 ? "ofx32" : "of386";
		struct run run;

		scene.machine = turn % 2 ? EM_X86_64 : EM_386;
		start(&scene, name, &run);
		run.mapping.start = run.sighting.start = 0xf7000000;
		snprintf(run.room + offsetof(struct mapping_message, path), 64, "[vdso]");
		see_mapping(&scene, &run);
		assert_string_equal(name_of_sample(&scene, &run), name);
	}
	scene_deinit(&scene);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(overwritten_while_the_resolver_waits),
		cmocka_unit_test(overwritten_before_the_resolver_looks),
		cmocka_unit_test(overwritten_before_the_first_sample),
		cmocka_unit_test(each_of_many_quick_builds_has_its_own_names),
		cmocka_unit_test(an_inode_number_that_is_in_use_again),
		cmocka_unit_test(a_file_server_whose_clock_is_ahead),
		cmocka_unit_test(an_ended_process_on_a_device_with_two_numbers),
		cmocka_unit_test(the_vdsos_of_i386_and_x32_are_kept_apart),
	};
	int failed = cmocka_run_group_tests_name("fine stamps", tests, NULL, NULL);

	whole_seconds = true;
	return failed + cmocka_run_group_tests_name("whole seconds", tests, NULL, NULL);
}
