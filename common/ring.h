/* A doubly linked list whose links live inside its members. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Serves as both head and link. All zero is an empty head, or a link that is in no ring. */
struct kf_ring {
    struct kf_ring *next, *previous;
};

#define KF_CONTAINER(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

static inline bool kf_ring_empty(const struct kf_ring *ring)
{
    return !ring->next || ring->next == ring;
}

static inline void kf_ring_remove(struct kf_ring *link)
{
    if (link->next) {
        link->next->previous = link->previous;
        link->previous->next = link->next;
    }
    link->next = link->previous = NULL;
}

static inline void kf_ring_push_front(struct kf_ring *head, struct kf_ring *link)
{
    if (!head->next)
        head->next = head->previous = head;
    *link = (struct kf_ring){head->next, head};
    head->next->previous = link;
    head->next = link;
}

static inline void kf_ring_push_back(struct kf_ring *head, struct kf_ring *link)
{
    kf_ring_push_front(head->previous ? head->previous : head, link);
}

#ifdef __clang_analyzer__
/* It cannot know that a link's neighbours point back at it, and would see freed members. */
void *kf_ring_after(const struct kf_ring *head, const struct kf_ring *link, size_t offset);
#else
static inline void *kf_ring_after(const struct kf_ring *head, const struct kf_ring *link,
                                  size_t offset)
{
    return !link->next || link->next == head ? NULL : (char *)link->next - offset;
}
#endif

/* NULL if it is empty. */
#define KF_RING_FIRST(head, type, member)                                                          \
    ((type *)kf_ring_after(head, head, offsetof(type, member)))

/* Declares `item`. The body may remove that item, and no other. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define KF_RING_EACH(item, head, type, member)                                                     \
    for (type *item = KF_RING_FIRST(head, type, member), *item##_next = NULL;                      \
         item && (item##_next = kf_ring_after(head, &item->member, offsetof(type, member)), true); \
         item = item##_next)
/* NOLINTEND(bugprone-macro-parentheses) */
