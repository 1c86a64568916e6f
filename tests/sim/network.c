/* A network that drops, repeats, delays and partitions, unless the history is calm or healed. */
#include "sim.h"

struct message *sim_message(struct sim *sim, enum message_type type, int from, int to)
{
    struct message *message = KF_NEW(&sim->arena, struct message);
    message->type = type;
    message->from = from;
    message->to = to;
    return message;
}

static bool is_cut_off(const struct sim *sim, int address)
{
    return address >= 0 && sim->now_ms < sim->agents[address].cut_until_ms;
}

void sim_send(struct sim *sim, const struct message *message)
{
    if (is_cut_off(sim, message->from) || is_cut_off(sim, message->to))
        return;
    if (sim_chance(sim, sim->loss_pct)) {
        TRACE(sim, "a message from %d to %d is dropped", message->from, message->to);
        return;
    }
    do {
        int64_t delay_ms = sim_chance(sim, sim->loss_pct) ? sim_below(sim, 2500) : 0;
        *KF_PUSH(&sim->arena, &sim->post) = (struct letter){message, sim->now_ms + delay_ms};
    } while (sim_chance(sim, sim->loss_pct));
}

const struct message *sim_receive(struct sim *sim, int address)
{
    KF_EACH (letter, sim->post) {
        const struct message *message = letter->message;
        if (message->to != address || letter->due_ms > sim->now_ms)
            continue;
        size_t after = --sim->post.count - (size_t)(letter - sim->post.items);
        memmove(letter, letter + 1, after * sizeof *letter);
        return message;
    }
    return NULL;
}
