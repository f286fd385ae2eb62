/* The guardian process, and the undo log that it shares with the collector. */
#include "guard.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <xprof/arch/host.h>
#include <xprof/base/io.h>
#include <xprof/xen/xen.h>

#include "xenoprof/hypercall.h"

#define STATE_FOLDER "/run/xprof"
#define STATE_PREFIX "recorder-"
/* A pause is found within the first interval, and is then checked more often. */
#define WATCH_INTERVAL_MS 100
#define RECHECK_INTERVAL_MS 33
#define CHECKS_BEFORE_UNPAUSE 4
/* Long enough for a killed process to finish dying, or a guardian to finish its work. */
#define LOCK_PATIENCE NS_PER_S

/* Xen's pause count is anonymous, so each step is noted before it is taken. */
enum pause_step {
	PAUSE_NONE,
	PAUSE_TAKEN,	 /* or about to be */
	PAUSE_RELEASING, /* by the collector */
	PAUSE_REVOKING,	 /* by the guardian */
};

#define STEP_OF(pause) ((pause)&3)
#define WITH_STEP(pause, step) (((pause) & ~UINT64_C(3)) | (step))

/* A later release may find this file, so fields are only ever added at the end. */
struct undo_log {
	_Atomic uint64_t pause; /* a serial number, and the step in its two lowest bits */
	struct domain_key paused;
	_Atomic uint32_t xenoprof_in_use;
	_Atomic uint32_t trace_in_use;
	struct trace_settings trace;
};

static bool advance(struct undo_log *undo_log, uint64_t pause, enum pause_step step)
{
	return atomic_compare_exchange_strong(&undo_log->pause, &pause, WITH_STEP(pause, step));
}

const struct xen_domctl *guard_add_pause(struct guard *guard, struct xen_batch *batch,
					 const struct domain_key *domain)
{
	struct undo_log *undo_log = guard->undo_log;
	uint64_t pause = undo_log->pause;

	if (STEP_OF(pause) != PAUSE_NONE)
		return NULL;
	undo_log->paused = *domain;
	undo_log->pause = pause + 4 + PAUSE_TAKEN;
	return xen_batch_domctl(batch, XEN_DOMCTL_pausedomain, domain->domid);
}

bool guard_has_paused(struct guard *guard, const struct xen_batch *batch,
		      const struct xen_domctl *call)
{
	if (!xen_batch_errno(batch, call))
		return true;
	advance(guard->undo_log, WITH_STEP(guard->undo_log->pause, PAUSE_TAKEN), PAUSE_NONE);
	return false;
}

bool guard_unpause(struct guard *guard, const struct xen_handles *handles)
{
	struct undo_log *undo_log = guard->undo_log;
	uint64_t pause = undo_log->pause;

	if (!advance(undo_log, WITH_STEP(pause, PAUSE_TAKEN), PAUSE_RELEASING))
		return false;
	/* After any other failure the note stays, and the guardian tries in its turn. */
	if (domain_unpause(handles, undo_log->paused.domid) || errno == ESRCH || errno == EINVAL)
		advance(undo_log, WITH_STEP(pause, PAUSE_RELEASING), PAUSE_NONE);
	return true;
}

static bool lock_within(int fd, uint64_t patience)
{
	for (uint64_t end = monotonic_ns() + patience; flock(fd, LOCK_EX | LOCK_NB) < 0;) {
		if (monotonic_ns() >= end)
			return false;
		sleep_ns(5 * NS_PER_MS);
	}
	return true;
}

static struct error *lock_xenoprof(int *lock)
{
	AUTO_CLOSE int fd = open(STATE_FOLDER "/xenoprof.lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);

	if (fd < 0)
		return error_system(errno, "cannot open " STATE_FOLDER "/xenoprof.lock");
	if (!lock_within(fd, LOCK_PATIENCE))
		return error_new("another xprof is using xenoprof, which serves one at a time");
	*lock = take_fd(&fd);
	return NULL;
}

/* The guardian of a recorder that died just now needs the lock to end that one's session. */
struct error *guard_await_xenoprof(const struct xen_handles *handles, int *lock)
{
	for (uint64_t end = monotonic_ns() + LOCK_PATIENCE;
	     xenoprof_state(handles) == XENOPROF_IS_IN_USE && monotonic_ns() < end;)
		sleep_ns(5 * NS_PER_MS);
	return lock_xenoprof(lock);
}

void guard_note_xenoprof(struct guard *guard, bool in_use)
{
	guard->undo_log->xenoprof_in_use = in_use;
}

void guard_note_trace(struct guard *guard, const struct trace_settings *settings)
{
	if (settings)
		guard->undo_log->trace = *settings;
	guard->undo_log->trace_in_use = settings != NULL;
}

static bool is_paused(const struct xen_handles *handles, const struct domain_key *domain,
		      struct domain_info *info)
{
	return domain_key_info(handles, domain, info) && (info->flags & XEN_DOMINF_paused);
}

static bool needs_undoing(const struct undo_log *undo_log)
{
	return STEP_OF(undo_log->pause) != PAUSE_NONE || undo_log->xenoprof_in_use ||
	       undo_log->trace_in_use;
}

/* For a collector that is dead. A guest that is paused, and noted, is taken to be paused by it. */
static void undo(const struct xen_handles *handles, struct undo_log *undo_log)
{
	struct domain_info info;

	if (STEP_OF(undo_log->pause) != PAUSE_NONE && is_paused(handles, &undo_log->paused, &info))
		domain_unpause(handles, undo_log->paused.domid);
	undo_log->pause = PAUSE_NONE;

	if (undo_log->xenoprof_in_use) {
		AUTO_CLOSE int lock = -1;
		AUTO_ERROR struct error *taken = lock_xenoprof(&lock);

		/* Whoever keeps the lock instead found no session, and has begun its own. */
		if (!taken)
			xenoprof_reset(handles);
		undo_log->xenoprof_in_use = false;
	}
	if (undo_log->trace_in_use)
		trace_restore(handles, undo_log->trace);
	undo_log->trace_in_use = false;
}

struct pause_watch {
	uint64_t pause;
	uint64_t cpu_time;
	unsigned int checks; /* in a row that found this pause noted and its guest standing still */
};

/* For a collector that lives but may be stopped, frozen or starved. */
static void check_pause(const struct xen_handles *handles, struct undo_log *undo_log,
			struct pause_watch *watch)
{
	uint64_t pause = undo_log->pause;
	struct domain_key domain = undo_log->paused;
	struct domain_info info;

	if (STEP_OF(pause) == PAUSE_NONE) {
		watch->checks = 0;
		return;
	}
	if (!is_paused(handles, &domain, &info)) {
		/* The release went through, so a pause from now on is someone else's. */
		if (STEP_OF(pause) == PAUSE_RELEASING)
			advance(undo_log, pause, PAUSE_NONE);
		watch->checks = 0;
		return;
	}
	if (pause != watch->pause || info.cpu_time != watch->cpu_time)
		*watch = (struct pause_watch){ pause, info.cpu_time, 0 };
	if (++watch->checks < CHECKS_BEFORE_UNPAUSE || !advance(undo_log, pause, PAUSE_REVOKING))
		return;
	domain_unpause(handles, domain.domid);
	undo_log->pause = WITH_STEP(pause, PAUSE_NONE);
}

/* Out of reach of the terminal, of signals to the collector's group, and of the OOM killer. */
static void detach(const struct guard *guard, int lifeline)
{
	AUTO_CLOSE int score = -1;
	sigset_t all;

	setsid();
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	prctl(PR_SET_NAME, "xprof-guardian");
	close_other_fds((const int[]){ guard->file, lifeline }, 2);
	score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
	error_destroy(write_all(score, "-1000", strlen("-1000")));
}

static int run_guardian(const struct guard *guard, int lifeline, bool will_pause)
{
	struct pollfd collector = { .fd = lifeline, .events = POLLIN };
	struct xen_handles handles;
	struct pause_watch watch = { 0 };

	detach(guard, lifeline);
	if (xen_handles_init(&handles) || pthread_mutex_lock(guard->alive) ||
	    send(lifeline, "", 1, MSG_NOSIGNAL) < 0)
		return EXIT_FAILURE;
	while (poll(&collector, 1,
		    !will_pause	   ? -1
		    : watch.checks ? RECHECK_INTERVAL_MS
				   : WATCH_INTERVAL_MS) <= 0)
		check_pause(&handles, guard->undo_log, &watch);
	undo(&handles, guard->undo_log);
	unlink(guard->path);
	return EXIT_SUCCESS;
}

static struct undo_log *map_undo_log(int fd)
{
	void *mapped = mmap(NULL, host_page_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	return mapped == MAP_FAILED ? NULL : mapped;
}

/* It gets its name only once it is locked, or another xprof would take it for a leftover. */
static struct error *create_state(struct guard *guard)
{
	char draft[] = STATE_FOLDER "/new-XXXXXX";

	mkdir(STATE_FOLDER, 0700);
	guard->file = mkostemp(draft, O_CLOEXEC);
	if (guard->file < 0)
		return error_advise(error_system(errno, "cannot create a file in " STATE_FOLDER),
				    "run as root, with /run writable");
	snprintf(guard->path, sizeof(guard->path), STATE_FOLDER "/" STATE_PREFIX "%d-%s", getpid(),
		 strrchr(draft, '-') + 1);
	if (flock(guard->file, LOCK_EX) < 0 ||
	    (errno = posix_fallocate(guard->file, 0, (off_t)host_page_bytes())) ||
	    rename(draft, guard->path) < 0 || !(guard->undo_log = map_undo_log(guard->file))) {
		struct error *error = error_system(errno, "cannot set up %s", guard->path);

		unlink(draft);
		unlink(guard->path);
		close_fd(&guard->file);
		return error;
	}
	return NULL;
}

/* Linux marks such a lock when its owner dies. */
static struct error *create_robust_lock(pthread_mutex_t **lock)
{
	void *shared = mmap(NULL, sizeof(pthread_mutex_t), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_mutexattr_t kind;

	TRY_ALLOC(shared != MAP_FAILED);
	*lock = shared;
	pthread_mutexattr_init(&kind);
	pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);

	const int errnum = pthread_mutex_init(*lock, &kind);

	pthread_mutexattr_destroy(&kind);
	return errnum ? error_system(errnum, "cannot start the guardian") : NULL;
}

struct error *guard_init(struct guard *guard, bool will_pause)
{
	int ends[2];
	char ready;

	*guard = (struct guard){ .lifeline = -1 };
	TRY(create_state(guard));
	TRY(create_robust_lock(&guard->alive));
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_system(errno, "cannot start the guardian");
	guard->lifeline = ends[0];
	guard->guardian = fork();
	if (guard->guardian == 0)
		_exit(run_guardian(guard, ends[1], will_pause));
	close(ends[1]);
	if (guard->guardian < 0 || TEMP_FAILURE_RETRY(read(guard->lifeline, &ready, 1)) != 1)
		return error_new("cannot start the guardian, without which Xen is not touched");
	return NULL;
}

struct error *guard_check(const struct guard *guard)
{
	const int errnum = pthread_mutex_trylock(guard->alive);

	if (errnum == EBUSY)
		return NULL;
	/* Made whole and left free, it gives this answer from now on. */
	if (errnum == EOWNERDEAD)
		pthread_mutex_consistent(guard->alive);
	pthread_mutex_unlock(guard->alive);
	return error_new(
		"the guardian process has died, so sampling of Xen stops here; record again");
}

void guard_deinit(struct guard *guard)
{
	if (!guard->undo_log)
		return;
	close_fd(&guard->lifeline);
	if (guard->guardian > 0)
		waitpid(guard->guardian, NULL, 0);
	if (!needs_undoing(guard->undo_log))
		unlink(guard->path);
	if (guard->alive)
		munmap(TAKE(guard->alive), sizeof(pthread_mutex_t));
	munmap(TAKE(guard->undo_log), host_page_bytes());
	close_fd(&guard->file);
}

/* A recorder killed a moment ago still holds its lock. A live one moves on from a pause. */
static bool is_abandoned(int fd, const struct undo_log *undo_log)
{
	uint64_t pause = undo_log->pause;

	for (uint64_t end = monotonic_ns() + LOCK_PATIENCE; !lock_within(fd, 0);) {
		if (STEP_OF(pause) == PAUSE_NONE || pause != undo_log->pause ||
		    monotonic_ns() > end)
			return false;
		sleep_ns(5 * NS_PER_MS);
	}
	return true;
}

static struct error *recover_one(int folder, const char *name, size_t *recorders)
{
	CLEANUP(xen_handles_deinit) struct xen_handles handles = { 0 };
	AUTO_CLOSE int fd = openat(folder, name, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
	struct undo_log *undo_log;
	struct error *error = NULL;
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0 || status.st_size < (off_t)sizeof(*undo_log) ||
	    !(undo_log = map_undo_log(fd)))
		return NULL;
	if (is_abandoned(fd, undo_log)) {
		if (needs_undoing(undo_log) && !(error = xen_handles_init(&handles))) {
			undo(&handles, undo_log);
			++*recorders;
		}
		if (!error)
			unlinkat(folder, name, 0);
	}
	munmap(undo_log, host_page_bytes());
	return error;
}

struct error *xen_recover(size_t *recorders)
{
	DIR *folder = opendir(STATE_FOLDER);
	struct error *error = NULL;

	*recorders = 0;
	if (!folder)
		return NULL;
	for (const struct dirent *entry; (entry = readdir(folder));)
		if (strncmp(entry->d_name, STATE_PREFIX, strlen(STATE_PREFIX)) == 0)
			error_keep_first(&error,
					 recover_one(dirfd(folder), entry->d_name, recorders));
	closedir(folder);
	return error;
}
