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

/* When the message has left its sender. A slow link keeps the order, and a report takes long. */
static int64_t departure_ms(struct sim *sim, const struct message *message)
{
    if (message->from < 0)
        return sim->now_ms;
    struct agent *agent = &sim->agents[message->from];
    agent->link_free_ms = KF_MAX(agent->link_free_ms, sim->now_ms);
    if (sim->now_ms < agent->slow_until_ms && message->type == UPDATE &&
        message->update.reports.count) {
        SAW(sim, SLOW_REPORT);
        agent->link_free_ms += sim_below(sim, LEASE_MS / 2);
    }
    return agent->link_free_ms;
}

void sim_send(struct sim *sim, const struct message *message)
{
    if (is_cut_off(sim, message->from) || is_cut_off(sim, message->to))
        return;
    if (sim_chance(sim, sim->loss_pct)) {
        TRACE(sim, "a message from %d to %d is dropped", message->from, message->to);
        return;
    }
    int64_t sent_ms = departure_ms(sim, message);
    do {
        int64_t delay_ms = sim_chance(sim, sim->loss_pct) ? sim_below(sim, 2500) : 0;
        *KF_PUSH(&sim->arena, &sim->post) = (struct letter){message, sent_ms + delay_ms};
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
