/* Sorts AMDGCN instructions into families by their mnemonics. */
#pragma once

#include "analysis/isa/span.h"

struct kf_instruction_counts {
    /* Each instruction is in exactly one of these. */
    int64_t valu, mfma, smfmac, wmma, salu, vmem, smem, lds, sync, spill, agpr_spills;
    /* And some also in these. */
    int64_t packed, fma, lane_moves, barriers, full_stalls, loads, stores, lds_accesses;
    int64_t ends, returns;
};

/* `line` starts at the mnemonic, and has its comment. False if it is no AMDGCN instruction. */
bool kf_count_instruction(struct kf_instruction_counts *counts, struct kf_span line);
int64_t kf_instruction_total(const struct kf_instruction_counts *counts);
