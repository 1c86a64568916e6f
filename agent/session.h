/* The agent's side of proto/messages/session.h.
 *
 * The link is the connection to the coordinator. A session begins with a hello, and is welcomed
 * once that is answered; one link may carry several in turn. The state is the slots and offers. The
 * news is the starts, returns and reports that the coordinator has yet to hear of.
 *
 * 1. Updates are sent, and orders obeyed, only in a welcomed session. Messages of any other session
 *    are ignored.
 * 2. Orders are obeyed once each, in order. A gap or a reset leads to a new hello, and a failure or
 *    three silent heartbeats to a new link. None of them stops a job. A link on which parts of a
 *    large message move is not silent.
 * 3. A hello lists every attempt held, makes all starts and reports news again, and drops the
 *    unanswered checks. A job's final report leaves the spool only when the coordinator orders it
 *    forgotten, or when it cannot be read back.
 * 4. A changed state goes in the next update, so no news or answer to a check overtakes it. A
 *    session that is winding down sends no state, and takes no work or checks.
 * 5. News is gathered for at most 15 ms, and only while some slot has work queued. It goes at once
 *    when an urgent job ends or a slot runs out of work.
 * 6. The session ends the agent only if trying again cannot help: its credentials are invalid or
 *    refused, its protocol is not spoken, handshakes keep breaking off, or another agent goes on
 *    using its key. */
#pragma once

#include "agent/slots.h"

struct kf_session;

struct kf_session *kf_session_new(struct kf_slots *slots);
/* Connects, sends what is pending and takes in what has come. Gives 1 if something came, so that
 * there is more to do; 0 if not; or a negative errno if the agent must end. */
int kf_session_advance(struct kf_session *session, struct kf_error *err);
/* From now on it accepts no work and does not reconnect. */
void kf_session_wind_down(struct kf_session *session);
/* Whether it is connected and holds reports that the coordinator has not acknowledged. */
bool kf_session_delivering(const struct kf_session *session);
/* Says that the agent is leaving, if it can. */
void kf_session_free(struct kf_session *session);
