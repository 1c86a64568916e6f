#include "agent/followed.h"

#include "agent/jobs/task.h"
#include "common/clock.h"

/* An attempt that is over is kept for readers who are behind. */
enum { KEEP_MS = 60000, MOST_KEPT = 32 };

struct followed_attempt {
    struct kf_ring link;
    struct kf_hash name;
    struct kf_arena arena;
    const struct kf_assignment *assignment;
    struct kf_transcript output;
    bool over, reported;
    int64_t used_ms;
};

static void drop(struct followed_attempt *attempt)
{
    kf_ring_remove(&attempt->link);
    kf_transcript_done(&attempt->output);
    kf_arena_done(&attempt->arena);
    free(attempt);
}

void kf_followed_done(struct kf_followed *followed)
{
    KF_RING_EACH (attempt, &followed->attempts, struct followed_attempt, link)
        drop(attempt);
}

static struct followed_attempt *find(const struct kf_followed *followed, struct kf_hash name)
{
    KF_RING_EACH (attempt, &followed->attempts, struct followed_attempt, link)
        if (kf_hash_equal(attempt->name, name))
            return attempt;
    return NULL;
}

static void copy_from(struct followed_attempt *attempt, struct kf_transcript *source)
{
    struct kf_arena arena = {0};
    struct kf_bytes text = kf_transcript_text(source, &arena, KF_MAX_OUTPUT, NULL);
    kf_transcript_add(&attempt->output, text.data, text.size);
    kf_arena_done(&arena);
    source->copy = &attempt->output;
}

/* NULL unless it is running. */
static struct followed_attempt *begin(const struct kf_slots *slots, struct kf_hash name)
{
    KF_EACH (slot, *slots) {
        const struct kf_attempt *running = slot->current.attempt;
        struct kf_task *task = slot->current.task;
        if (!running || !task ||
            !kf_hash_equal(kf_hash_of(&running->token, sizeof running->token), name))
            continue;
        struct followed_attempt *attempt = kf_alloc(sizeof *attempt);
        attempt->name = name;
        attempt->assignment =
            kf_table_clone(&attempt->arena, &kf_assignment_table, running->assignment);
        if (task->job.runner->kind->runs_command) {
            copy_from(attempt, &task->out);
            copy_from(attempt, &task->err);
        } else {
            copy_from(attempt, &task->job.log);
        }
        return attempt;
    }
    return NULL;
}

static void remove_question(struct kf_followed *followed, size_t index)
{
    memmove(followed->questions + index, followed->questions + index + 1,
            (--followed->question_count - index) * sizeof *followed->questions);
}

/* The coordinator asks again after a while, so a question may come twice, and one may be dropped.
 */
void kf_followed_ask(struct kf_followed *followed, const struct kf_slots *slots,
                     const struct kf_live_output *question)
{
    struct followed_attempt *attempt = find(followed, question->attempt);
    if (attempt || (attempt = begin(slots, question->attempt))) {
        attempt->used_ms = kf_now_ms();
        kf_ring_remove(&attempt->link);
        kf_ring_push_back(&followed->attempts, &attempt->link);
    }
    for (size_t i = 0; i < followed->question_count; i++)
        if (kf_hash_equal(followed->questions[i].attempt, question->attempt) &&
            followed->questions[i].offset == question->offset)
            return;
    if (followed->question_count == KF_COUNT(followed->questions))
        remove_question(followed, 0);
    followed->questions[followed->question_count++] =
        (struct kf_live_output){question->attempt, .offset = question->offset};
}

void kf_followed_advance(struct kf_followed *followed, const struct kf_slots *slots)
{
    size_t kept = 0;
    KF_RING_EACH (attempt, &followed->attempts, struct followed_attempt, link) {
        const struct kf_attempt *held =
            kf_attempts_find(slots->attempts, attempt->assignment->token);
        if (!attempt->over && (!held || held->state != KF_RUNNING)) {
            attempt->over = true;
            attempt->reported = held;
            attempt->used_ms = kf_now_ms();
        }
        kept += attempt->over;
    }
    KF_RING_EACH (attempt, &followed->attempts, struct followed_attempt, link) {
        if (attempt->over && (kept > MOST_KEPT || kf_now_ms() - attempt->used_ms > KEEP_MS)) {
            drop(attempt);
            kept--;
        }
    }
}

/* Adds what is kept of a range, up to any gap in it. */
static void put_range(struct kf_buf *text, const struct kf_transcript *output, size_t from,
                      size_t to)
{
    while (from < to) {
        size_t at = from;
        struct kf_bytes kept = kf_transcript_from(output, &at);
        if (at != from || !kept.size)
            return;
        kf_buf_add(text, kept.data, KF_MIN(kept.size, to - from));
        from += kept.size;
    }
}

static size_t longest_variable(const struct followed_attempt *attempt)
{
    size_t longest = 0;
    KF_EACH (entry, attempt->assignment->variables)
        longest = KF_MAX(longest, strlen(*entry));
    return longest;
}

/* The output ends here for now. What may be the start of a variable's value waits for the rest. */
static size_t ready_size(const struct followed_attempt *attempt)
{
    size_t total = attempt->output.total, held = 0;
    if (attempt->over || !attempt->assignment->variables.count)
        return total;
    struct kf_buf end = {0};
    put_range(&end, &attempt->output, total - KF_MIN(total, longest_variable(attempt)), total);
    KF_EACH (entry, attempt->assignment->variables) {
        const char *value = *entry + strcspn(*entry, "=") + 1;
        size_t length = strlen(value);
        for (size_t size = held + 1; size < length && size <= end.size; size++)
            if (memcmp(end.data + end.size - size, value, size) == 0)
                held = size;
    }
    kf_buf_done(&end);
    return total - held;
}

/* The question count if none can be answered. */
static size_t first_due(const struct kf_followed *followed)
{
    size_t index = 0;
    for (; index < followed->question_count; index++) {
        const struct followed_attempt *attempt = find(followed, followed->questions[index].attempt);
        if (!attempt || attempt->over ||
            (size_t)followed->questions[index].offset < ready_size(attempt))
            break;
    }
    return index;
}

bool kf_followed_is_due(const struct kf_followed *followed)
{
    return first_due(followed) < followed->question_count;
}

/* A value is found only if it is whole, so the text is read with a margin on each side. Next to a
 * gap there is none, and there the margin counts as skipped. */
static void fill_in(const struct followed_attempt *attempt, struct kf_arena *arena,
                    struct kf_live_output *answer)
{
    const struct kf_transcript *output = &attempt->output;
    size_t margin = longest_variable(attempt), ready = ready_size(attempt);
    size_t from = KF_MIN((size_t)answer->offset, ready), to = output->head.size;
    size_t tail = output->total - output->tail.size;
    to = tail > to && from + margin < to ? to - margin : ready;
    if (tail > output->head.size && to == ready)
        from = KF_MIN(KF_MAX(from, tail + margin), ready);
    to = KF_MIN(to, from + KF_LIVE_BYTES);
    size_t before = KF_MIN(from, margin);
    struct kf_buf text = {0};
    put_range(&text, output, from - before, to + margin);
    struct kf_report blotted = {.output = kf_buf_finish(&text, arena)};
    kf_overlay_amend_report(arena, attempt->assignment, &blotted);
    answer->skipped = KF_MAX((int64_t)from - answer->offset, 0);
    if (blotted.output.size >= before + to - from)
        answer->data = (struct kf_bytes){(const char *)blotted.output.data + before, to - from};
    answer->over = attempt->over && to == output->total;
    answer->reported = answer->over && attempt->reported;
}

struct kf_live_outputs kf_followed_answer(struct kf_followed *followed, struct kf_arena *arena)
{
    struct kf_live_outputs answers = {0};
    size_t index = first_due(followed);
    if (index == followed->question_count)
        return answers;
    struct kf_live_output *answer = KF_PUSH(arena, &answers);
    *answer = followed->questions[index];
    remove_question(followed, index);
    const struct followed_attempt *attempt = find(followed, answer->attempt);
    if (attempt && answer->offset >= 0)
        fill_in(attempt, arena, answer);
    else
        answer->over = true;
    return answers;
}
