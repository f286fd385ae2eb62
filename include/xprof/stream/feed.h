/*
 * The collector's end of the ring, for one thread. Once recording has begun nothing here waits:
 * what does not fit is counted, and the count is sent when there is room.
 */
#pragma once

#include <xprof/base/vec.h>
#include <xprof/stream/notes.h>
#include <xprof/stream/ring.h>

struct feed {
	struct ring *ring;
	int doorbell; /* a socket to the resolver */
	void (*tell_user)(const char *line);
	bool patient; /* wait for room, as long as the resolver lives and makes some */
	uint64_t rung_at;
	size_t quiet_bytes; /* committed quietly since the doorbell last rang */
	uint64_t host_work; /* the time that the collector has spent on the host's own samples */
	uint32_t sources, domains;
	uint32_t own_pids[4], own_count;
	VEC(struct loss) losses; /* not sent yet */
	struct error *error;	 /* something was lost that cannot be counted */
};

void feed_deinit(struct feed *feed);

/* Sends a message whose type and time are set, and text after it if that is not NULL. */
MUST_CHECK bool feed_try(struct feed *feed, const void *message, size_t size, const char *text);

/* For a whole message that only helps a sample. It gives way before samples do, uncounted. */
void feed_offer(struct feed *feed, const struct message *message);

/* For messages that must arrive: they may use the last of the room, and a failure sets error. */
void feed_send(struct feed *feed, enum message_type type, void *message, size_t size);
void feed_mark(struct feed *feed, enum message_type type);

/* These return the new id. */
uint32_t feed_add_source(struct feed *feed, const struct source_def *source);
uint32_t feed_add_domain(struct feed *feed, struct domain_message *domain);

/* Has the samples of a process marked as the recorder's own cost. */
void feed_add_own_process(struct feed *feed, pid_t pid);
bool feed_is_own_process(const struct feed *feed, uint32_t pid);

/* The header needs only its time. A sample that does not fit is counted as lost. */
void feed_sample(struct feed *feed, const struct sample_message *sample, const uint64_t *addresses);

/*
 * For a sample that is built in place, header and all. NULL if it does not fit, which is counted.
 * The resolver can write there too, so nothing may be read back.
 */
void *feed_reserve_sample(struct feed *feed, uint32_t source, uint32_t domain, size_t size);
void feed_commit(struct feed *feed, size_t size);

/* The same for one that can wait until the resolver next wakes, as it does four times a second. */
void feed_commit_quietly(struct feed *feed, size_t size);

void feed_loss(struct feed *feed, uint32_t source, uint32_t domain, enum loss_kind kind,
	       uint64_t count, uint64_t ns);

/* The same for a loss that has a reason. Its time is set here. */
void feed_add_loss(struct feed *feed, struct loss loss);

/* Both tell the user now. A note is also kept in the recording. */
void feed_note(struct feed *feed, const struct note *note);
PRINTF(2) void feed_inform(struct feed *feed, const char *format, ...);

/* Fills an empty buffer with a whole MESSAGE_NOTE; and reads one. */
void note_to_message(const struct note *note, uint64_t time, struct buffer *out);
struct note note_from_message(const struct message *message);

/* Sends the counts that fit, and wakes the resolver if there is anything new. */
void feed_flush(struct feed *feed);
