"""Recovery: the next trace after a device-side assert, and after running out of memory."""

from __future__ import annotations

from product import Kfleet, Outcome, main, verdict

LIMIT_S = 2.0
ROUNDS = 3


def device_assert(kfleet: Kfleet) -> Outcome:
    return kfleet.trace("F.embedding(I, W)", I="64:int64:range=500..600", W="10,64")


def out_of_memory(kfleet: Kfleet) -> Outcome:
    return kfleet.trace("X + 1", X="1000000,1000000")


FAULTS = (("device-side assert", device_assert), ("out of memory", out_of_memory))


def is_clear_error(outcome: Outcome, words: str) -> bool:
    errors = [record["error"] for record in outcome.records if record["status"] == "error"]
    return (
        outcome.exit_status == 1
        and len(errors) == 1
        and words in errors[0]
        and "\n" not in errors[0]
        and "Traceback" not in outcome.stderr
    )


def _next_trace_seconds(kfleet: Kfleet) -> float:
    outcome = kfleet.trace("torch.matmul(A, B)", A="1024,1024", B="1024,1024")
    outcome.good()
    return outcome.seconds


def check(kfleet: Kfleet) -> bool:
    passed = True
    print(f"with no fault before it, the trace takes {_next_trace_seconds(kfleet):.2f} s")
    for words, fault in FAULTS:
        clear, seconds = True, []
        for _ in range(ROUNDS):
            outcome = fault(kfleet)
            seconds.append(_next_trace_seconds(kfleet))
            clear &= is_clear_error(outcome, words)
        passed &= verdict(clear, f"one message: {[each['error'] for each in outcome.records]}")
        passed &= verdict(
            max(seconds) <= LIMIT_S,
            f"after {words}: {', '.join(f'{each:.2f}' for each in seconds)} s (within {LIMIT_S} s)",
        )
    return passed


if __name__ == "__main__":
    main(check)
