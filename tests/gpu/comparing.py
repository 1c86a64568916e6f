"""compare finds kernel changes and no others, and check finds these GPUs sound."""

from __future__ import annotations

from pathlib import Path

from product import Json, Kfleet, each, main, verdict

REFERENCE_OPS = str(Path(__file__).with_name("reference-ops.yaml"))
ATTENTION = "F.scaled_dot_product_attention(Q, Q, Q, is_causal=True)"


def _describe(row: Json) -> str:
    if row["ratio"] is None:
        return f"{row['request']}: {row['verdict']}, {row['note']}"
    kernels = " -> ".join(row[side]["kernels"][0]["name"][:50] for side in "ab")
    return f"{row['request']}: {row['verdict']}, B/A {row['ratio']:.3f}, {kernels}"


def _finds_a_better_kernel(kfleet: Kfleet, before: str, after: str, op: str, **shapes: str) -> bool:
    batch = kfleet.record(op, "--set", before, **shapes)["batch"]
    forward = kfleet.run("compare", before, after, "--batch", batch, "--fill")
    backward = kfleet.run("compare", after, before, "--batch", batch)
    if len(forward.records) != 1:
        raise RuntimeError(f"compare exited with {forward.exit_status}: {forward.stderr}")
    (row,) = forward.records
    found = row["kernel_changed"] and row["verdict"] == "faster"
    gates = (forward.exit_status, backward.exit_status) == (0, 1)
    return verdict(bool(found and gates), f"{before} to {after}: {_describe(row)}")


def _tf32(kfleet: Kfleet) -> bool:
    return _finds_a_better_kernel(kfleet, "tf32=off", "tf32=on", "A @ A", A="2048,2048:float32")


def _attention(kfleet: Kfleet) -> bool:
    shape = "1,16,1024,128:bfloat16"
    return _finds_a_better_kernel(kfleet, "sdpa=math", "sdpa=flash", ATTENTION, Q=shape)


def check_settings(kfleet: Kfleet) -> bool:
    return each(kfleet, _tf32, _attention)


def check_two_fresh_runs(kfleet: Kfleet) -> bool:
    first, second = (kfleet.run("sweep", "--fresh", REFERENCE_OPS).good() for _ in range(2))
    outcome = kfleet.run("compare", first[0]["batch"], second[0]["batch"])
    changed = [row for row in outcome.records if row["verdict"] != "same" or row["kernel_changed"]]
    for row in changed:
        print(f"      {_describe(row)}")
    worst = max((abs(row["ratio"] - 1) for row in outcome.records if row["ratio"]), default=0)
    return verdict(
        outcome.exit_status == 0 and len(outcome.records) == len(first) and not changed,
        f"two fresh runs: {len(changed)} of {len(first)} changed; at most {worst:.1%} apart",
    )


def check_gpus(kfleet: Kfleet) -> bool:
    kfleet.run("check")  # a lone GPU needs a history
    outcome = kfleet.run("check")
    evidence = ("gemm_tflops", "bandwidth_tbps", "clock_mhz", "power_w", "temperature_c")
    for row in outcome.records:
        figures = ", ".join(f"{name} {row[name]}" for name in evidence)
        print(f"      GPU {row['gpu']}: {row['verdict']} against its {row['against']}; {figures}")
    sound = [
        row["verdict"] == "sound" and all(row[name] for name in evidence)
        for row in outcome.records
        if row["verdict"] != "skipped"
    ]
    return verdict(
        outcome.exit_status == 0 and all(sound),
        f"check: {sum(sound)} of {len(sound)} sound, with evidence, in {outcome.seconds:.1f} s",
    )


if __name__ == "__main__":
    main(check_settings, check_two_fresh_runs, check_gpus)
