/* What entries an imported trace gives, for events that only a GPU would record. */
#include "model.h"

static const char *one_call(const char *name, const char *arguments, const char *kernel_name)
{
    op(name, 10, 20, arguments);
    kernel(kernel_name, 10, 5);
    return sweep_file();
}

TEST(arguments_get_their_keywords_and_enums)
{
    assert_contains(
        one_call("aten::add_",
                 inputs("'float','c10::Half','Scalar'", "[4],[4],[]", "'','','0.5'", NULL), "k"),
        "aten.add_.Tensor(x, other, alpha=0.5)\n"
        "    shapes: {x: \"4:float32\", other: \"4:float16\"}");
    assert_contains(
        one_call("aten::to",
                 inputs("'float','Scalar','Scalar','Scalar','Scalar'", "[2,3,4,5],[],[],[],[]",
                        "'','15','False','False','2'", "[60,1,15,3],[],[],[],[]"),
                 "k"),
        "(x, torch.bfloat16, False, False, torch.channels_last)\n"
        "    shapes: {x: \"2,3,4,5:float32:channels_last\"}");
    assert_contains(one_call("aten::clamp",
                             inputs("'float','','Scalar'", "[4],[],[]", "'','','-inf'", NULL), "k"),
                    "clamp.default(x, None, -math.inf)");
    assert_contains(one_call("aten::gather",
                             inputs("'float','Scalar','long int','Scalar'", "[4,9],[],[4,2],[]",
                                    "'','-1','','False'", NULL),
                             "k"),
                    "index: \"4,2:int64:range=0..8\"");
}

TEST(kernel_names_give_what_the_arguments_lack)
{
    const char *gelu = inputs("'float',''", "[4],[]", "'',''", NULL);
    assert_contains(one_call("aten::gelu", gelu, "Impl(at::native::GeluType)::{lambda()#1}::op"),
                    "(x, approximate='tanh')");
    assert_contains(one_call("aten::gelu", gelu, "other"), "gelu: approximate is 'none'");
    assert_contains(one_call("aten::mm", inputs("'float','float'", "[4,4],[4,4]", "'',''", NULL),
                             "sm90_xmma_gemm_f32f32_tf32f32_f32"),
                    "set: {tf32: \"on\"}");
    const char *copy = inputs("'float','float','Scalar'", "[4],[4],[]", "'','','False'", NULL);
    const char *text = one_call("aten::copy_", copy, "Memcpy HtoD (Pageable -> Device)");
    assert_contains(text, "copy_.default(x, host)");
    assert_contains(text, "{host: \"src.cpu()\"}");
    assert_contains(one_call("aten::copy_", copy, "Memcpy DtoH (Device -> Pinned)"),
                    "{host: \"x.cpu().pin_memory() if x.is_cuda else x\"}");
}

TEST(attention_backward_keeps_its_backend)
{
    const char *text = one_call(
        "aten::_scaled_dot_product_flash_attention_backward",
        inputs(
            "'c10::Half','c10::Half','c10::Half','c10::Half','c10::Half','float','','','Scalar',"
            "'Scalar','Scalar','Scalar','long unsigned int','long unsigned int','Scalar'",
            "[1,8,16,64],[1,8,16,64],[1,2,16,64],[1,2,16,64],[1,8,16,64],[1,8,16],[],[],[],[],[],"
            "[],[2],[],[]",
            "'','','','','','','','','16','16','0.','True','','','0.125'", NULL),
        "flash_bwd");
    assert_contains(text, "(query, key, value, is_causal=True, scale=0.125, enable_gqa=True)");
    assert_contains(text, "set: {sdpa: \"flash\"}\n    backward: true");
}

TEST(autocast_is_seen_through)
{
    op("aten::mm", 10, 50, inputs("'float','float'", "[4,4],[4,4]", "'',''", NULL));
    op("aten::mm", 20, 30, inputs("'c10::Half','c10::Half'", "[4,4],[4,4]", "'',''", NULL));
    kernel("k", 20, 5);
    assert_contains(sweep_file(), "{x: \"4,4:float16\", mat2: \"4,4:float16\"}");
    assert_int_equal(model.entries.count, 1);
}

TEST(entries_and_gaps_add_up)
{
    const char *vector = inputs("'float'", "[4]", "''", NULL);
    op("autograd::engine::evaluate_function: X", 10, 90, "");
    op("aten::sin", 20, 30, vector);
    op("aten::sin", 30, 40, vector);
    op("aten::cos", 40, 50, vector);
    op("mine::fused", 50, 60, vector);
    op("aten::from_file", 60, 70, vector);
    op("aten::tan", 70, 80, vector);
    kernel("a", 20, 10), kernel("a", 30, 10), kernel("b", 40, 30);
    kernel("c", 50, 25), kernel("d", 60, 15), kernel("graphed", 0, 10);
    const char *text = sweep_file();
    assert_contains(text,
                    "2 entries for 3 calls cover 50.0% of the GPU time: 50.000 of 100.000 us");
    assert_contains(text, "25.0%  mine::fused, 1 call: not an aten op\n"
                          "#   15.0%  aten::from_file, 1 call: an op that kfleet cannot call\n"
                          "#   10.0%  graphed, 1 call: launched outside any op\n");
    assert_string_equal(model.entries.items[0]->op, "cos");
    assert_int_equal(model.entries.items[1]->calls, 2);
}

TEST(a_launch_outranks_an_external_id_that_is_only_a_correlation)
{
    op("aten::sin", 10, 20, inputs("'float'", "[4]", NULL, NULL));
    op("aten::cos", 30, 40, inputs("'float'", "[4]", NULL, NULL));
    EVENT("{'ph':'X','cat':'Runtime','pid':1,'tid':'1','ts':35,'dur':1,'args':{'correlation':10}}");
    EVENT("{'ph':'X','cat':'Kernel','name':'k','ts':50,'dur':3,"
          "'args':{'external id':10,'correlation':10}}");
    assert_contains(sweep_file(), "aten.cos.default(x)");
    assert_int_equal(model.entries.count, 1);
}

TEST(an_old_convolution_gets_its_geometry_from_its_result)
{
    op("aten::convolution", 10, 20,
       inputs("'float','float','','','','','Scalar','','Scalar'",
              "[8,3,224,224],[64,3,7,7],[],[],[],[],[],[],[]", NULL, NULL));
    op("aten::relu_", 20, 30, inputs("'float'", "[8,64,112,112]", NULL, NULL));
    kernel("k", 10, 5);
    const char *text = sweep_file();
    assert_contains(text, "(input, weight, None, [2, 2], [3, 3], [1, 1], False, [0, 0], 1)");
    assert_contains(text, "convolution: windows, strides and padding are the simplest");
}

TEST(nothing_from_a_trace_becomes_code_or_yaml)
{
    op("aten::sin", 10, 20, inputs("'float'", "[4]", "''", NULL));
    op("aten::cos(exit())", 20, 30, inputs("'float'", "[4]", "''", NULL));
    op("aten::fill_", 30, 40, inputs("'float','Scalar'", "[4],[]", "'','0 or hunter2()'", NULL));
    op("aten::tan", 40, 50, inputs("'hunter2'", "['hunter2']", "''", NULL));
    op("x\\njobs: []\\u0085\\u001b[2J\xe2\x80\xa8\r", 50, 60, "");
    for (int id = 10; id < 60; id += 10)
        kernel("k", id, 1);
    const char *text = sweep_file(), *jobs = strstr(text, "\nname: ");
    assert_null(strstr(text, "hunter2"));
    assert_null(strstr(jobs, "exit"));
    for (const char *c = text; c < jobs; c++)
        assert_true(*c == '\n' ? c[1] == '#' : *c >= ' ' && *c <= '~');
    assert_contains((const char *)kf_model_file(&arena, &model, "/a/\"\n: x.json").data,
                    "name: \"____x\"\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT(arguments_get_their_keywords_and_enums),
        UNIT(kernel_names_give_what_the_arguments_lack),
        UNIT(attention_backward_keeps_its_backend),
        UNIT(autocast_is_seen_through),
        UNIT(entries_and_gaps_add_up),
        UNIT(a_launch_outranks_an_external_id_that_is_only_a_correlation),
        UNIT(an_old_convolution_gets_its_geometry_from_its_result),
        UNIT(nothing_from_a_trace_becomes_code_or_yaml),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
