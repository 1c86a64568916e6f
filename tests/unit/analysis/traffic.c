#include "calls.h"

/* In float32 elements; an int64 is two. */
static void moves(const char *calls, double elements)
{
    expect_figure(calls, on_h100(calls).bytes, 4 * elements);
}

TEST(intermediates_are_free)
{
    moves("silu self=A[8] -> T[8]; mul self=T[8] other=B[8] -> U[8]", 24);
    moves("exp self=A[8] -> T[8]; relu_ self!=T[8] -> T[8]; sum self=T[8] -> S[]", 9);
    moves("exp self=A[8] -> T[8]; ~slice self=T[8] -> T[2]", 10);
}

TEST(an_input_is_read_once)
{
    moves("mm self=A[4,8] mat2=A[8,4]/1,8 -> C[4,4]", 32 + 16);
    moves("add self=A[4,4]/8,1 other=A[4,4]/1,8 -> C[4,4]", 16 + 16);
    moves("sub self=A[7]@1 other=A[7] -> C[7]", 8 + 7);
    moves("mul self=A[4,8] other=A[4,1]/8,1 -> C[4,8]", 32 + 32);
}

TEST(views_count_the_memory_behind_them)
{
    moves("~t self=A[4,8] -> A[8,4]/1,8", 0);
    moves("_unsafe_view self=A[4,8] -> A[32]; squeeze_ self!=A[32] -> A[32]", 0);
    moves("~reshape self=A[8,4]/1,8 -> B[32]", 64);
    moves("exp self=A[4,2]/8,1 -> B[4,2]", 16);
    moves("mul self=A[4,4]/8,1 other=A[4,4]/8,1@4 -> B[4,4]", 32 + 16);
    moves("add self=A[2] other=A[2]@100 -> B[2]", 6);
    moves("clone self=A[100,8]/0,1 -> B[100,8]", 8 + 800);
    moves("sum self=A[7,4]/1,1 -> B[]", 10 + 1);
    moves("exp self=A[0,8] -> B[0,8]", 0);
}

TEST(writes_to_inputs)
{
    moves("add_ self!=A[8] other=B[8] -> A[8]; relu_ self!=A[8] -> A[8]", 24);
    moves("copy_ self!=A[8] src=B[8] -> A[8]; sum self=A[4]@2 -> S[]", 17);
    moves("zero_ self!=A[4] -> A[4]; sum self=A[4]@4 -> S[]", 9);
    moves("exp self=A[8] out!=B[8] -> B[8]", 16);
    moves("exp self=A[8] out!=B[0] -> B[8]", 16);
    moves("_foreach_mul_ self!=A[4]+B[8] scalar=2", 24);
}

TEST(arguments_that_give_only_a_shape_are_not_read)
{
    moves("zeros_like self=A[8] -> B[8]", 8);
    moves("addmm self=C[4,5] mat1=A[4,8] mat2=B[8,5] beta=0 -> D[4,5]", 32 + 40 + 20);
    moves("convolution_backward grad_output=G[2,6,6] input=X[2,4,8] weight=W[6,4,3] "
          "output_mask=1,0,0 -> D[2,4,8]",
          72 + 72 + 64);
}

TEST(gathers_read_what_they_touch)
{
    moves("embedding weight=W[1000,16] indices=I[8]#3:int64 -> E[8,16]", 48 + 16 + 128);
    moves("embedding weight=W[4,16] indices=I[8]:int64 -> E[8,16]", 64 + 16 + 128);
    moves("index_select self=W[16,1000] dim=1 index=I[8]#3:int64 -> E[16,8]", 48 + 16 + 128);
    moves("gather self=W[4,1000] dim=1 index=I[4,8]#2:int64 -> E[4,8]", 8 + 64 + 32);
    moves("index self=W[16,1000] indices=N+I[8]#3:int64 -> E[16,8]", 48 + 16 + 128);
    moves("index self=W[50,50,2] indices=I[4]#4:int64+J[4]#4:int64 -> E[4,2]", 8 + 16 + 8);
    moves("index self=W[4,4,16] indices=M[4,4]#3:bool -> E[3,16]", 48 + 4 + 48);
    moves("masked_select self=W[4,16] mask=M[16]#2:bool -> E[8]", 8 + 4 + 8);
    moves("nll_loss_forward self=X[8,1000] target=T[8]:int64 -> L[]", 8 + 16 + 1);
}

TEST(only_different_gathers_add_up)
{
    moves("embedding weight=W[99,16] indices=I[1]:int64; embedding weight=W[99,16] "
          "indices=I[1]:int64; embedding weight=W[99,16] indices=J[1]:int64",
          2 * (16 + 2));
}

TEST(scatters_in_place_write_what_they_touch)
{
    moves("index_copy_ self!=W[99,16] dim=0 index=I[2]#2:int64 source=S[2,16] -> W[99,16]",
          4 + 32 + 32);
    moves("index_add_ self!=W[99,16] dim=0 index=I[2]#1:int64 source=S[2,16] -> W[99,16]",
          4 + 32 + 2 * 16);
    moves("index_put_ self!=W[99,16] indices=I[2]:int64 values=S[16] accumulate=0", 4 + 16 + 32);
    moves("scatter self=W[99] dim=0 index=I[2]:int64 value=1 -> R[99]", 4 + 2 * 99);
}

TEST(bytes_of_a_sparse_or_strange_tensor_are_null)
{
    assert_false(on_h100("mm self=A[4,8]/ mat2=B[8,5] -> C[4,5]").bytes.has);
    struct kf_roofline roofline = on_h100("clone self=A[8]:quint4x2 -> B[8]");
    assert_false(roofline.bytes.has || roofline.tbps.has || roofline.bottleneck);
    assert_contains(notes_of(roofline), "Bytes are not known");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT(intermediates_are_free),
        UNIT(an_input_is_read_once),
        UNIT(views_count_the_memory_behind_them),
        UNIT(writes_to_inputs),
        UNIT(arguments_that_give_only_a_shape_are_not_read),
        UNIT(gathers_read_what_they_touch),
        UNIT(only_different_gathers_add_up),
        UNIT(scatters_in_place_write_what_they_touch),
        UNIT(bytes_of_a_sparse_or_strange_tensor_are_null),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
