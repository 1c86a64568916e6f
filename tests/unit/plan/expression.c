#include "planning.h"

#include "lib/analysis/expression/expression.h"

static const char *written;

/* Over the tensors A and B, and the axes M = -3, N = 4 and V. */
static int write_with(const char *text, const char *v)
{
    const char *tensors[] = {"A", "B"};
    struct kf_pair values[] = {{"M", "-3"}, {"N", "4"}, {"V", v}};
    struct kf_axes axes = {0};
    for (size_t i = 0; i < KF_COUNT(values); i++)
        *KF_PUSH(&arena, &axes) = (struct kf_axis){.name = values[i].name, .used = true};
    struct kf_scope scope = {{tensors, KF_COUNT(tensors), 0}, .axes = kf_axes_lookup(&axes)};
    struct kf_expression expression;
    int rc = kf_expression_parse(&arena, text, &scope, &expression, &err);
    return rc != 0 ? rc
                   : kf_expression_write(&arena, &expression,
                                         &(struct kf_pairs){values, KF_COUNT(values), 0}, &written,
                                         &err);
}

static int write_out(const char *text)
{
    return write_with(text, "0");
}

/* Canonical text must also be its own canonical form. */
static void assert_writes(const char *text, const char *v, const char *expected)
{
    assert_ok(write_with(text, v));
    assert_string_equal(written, expected);
    assert_ok(write_out(expected));
    assert_string_equal(written, expected);
}

TEST(spelling_is_made_canonical)
{
    static const char *const cases[][2] = {
        {" torch . nn.functional.linear( A,B, ) # M", "F.linear(A, B)"},
        {"A.sum(dim = - 1)*-B**2", "A.sum(dim=-1) * -B ** 2"},
        {"A[ : , 1 : : 2 , ... , ]", "A[:, 1::2, ...]"},
        {"A[0 ,]+(1 ,)+(1,2,)+[1,]", "A[0,] + (1,) + (1, 2) + [1]"},
        {"(A\n+B)\\\n@A\n", "(A + B) @ A"},
        {"{\"a\":1,**{}},\"it's\",r\"\\d\"''", "{'a': 1, **{}}, \"it's\", r\"\\d\" ''"},
        {"1_000,1E-05,.50,5.,1e3,0xE,2J", "1000, 1e-5, 0.5, 5.0, 1000.0, 0xE, 2j"},
        {"0.1,0.10000000000000002,1e999", "0.1, 0.10000000000000002, 1e999"},
        {"A.to(torch.half).half(),torch.long", "A.to(torch.float16).half(), torch.int64"},
        {"(A)if(A)is not(B)else[not(A)not in B]", "(A) if (A) is not (B) else [not (A) not in B]"},
        {"lambda a,*b,c=1,**d:lambda:a", "lambda a, *b, c=1, **d: lambda: a"},
        {"[(y:=a)for a,(b,*c)in A if y]", "[(y := a) for a, (b, *c) in A if y]"},
        {"4 .real", "(4).real"},
        {"A.torch.nn.functional", "A.torch.nn.functional"},
        {"lambda F:torch.nn.functional.relu(F)", "lambda F: torch.nn.functional.relu(F)"},
    };
    for (size_t i = 0; i < KF_COUNT(cases); i++)
        assert_writes(cases[i][0], "0", cases[i][1]);
}

TEST(only_free_names_are_axes)
{
    static const char *const cases[][2] = {
        {"A.N(N, N=N, s='N  N', t=N==N)", "A.N(4, N=4, s='N  N', t=4 == 4)"},
        {"M**2, 2**M, A-M, -M, A[M], M.real, N.real",
         "(-3) ** 2, 2 ** -3, A - -3, --3, A[-3], (-3).real, (4).real"},
        {"(lambda N=N: N + M)(N), N", "(lambda N=4: N + -3)(4), 4"},
        {"[N for N in range(N) if N], N", "[N for N in range(4) if N], 4"},
        {"sum(M * N for a in A[:N] for N in N)", "sum(-3 * N for a in A[:4] for N in N)"},
        {"{lambda N: N: N}", "{lambda N: N: 4}"},
        {"'''N'N''' '\\'N'", "'''N'N''' '\\'N'"},
    };
    for (size_t i = 0; i < KF_COUNT(cases); i++)
        assert_writes(cases[i][0], "0", cases[i][1]);
}

TEST(values_become_python)
{
    static const char *const cases[][2] = {
        {"+007", "7"},
        {"0.00001", "1e-5"},
        {"-2.50", "(-2.5)"},
        {"true", "True"},
        {"None", "None"},
        {"bf16", "torch.bfloat16"},
        {"tanh", "'tanh'"},
        {"\"a-b\"", "'a-b'"},
        {"(1,2)", "(1, 2)"},
        {"1+2", "(1 + 2)"},
        {"-1+2", "(-1 + 2)"},
        {"NaN", "math.nan"},
        {"-inf", "(-math.inf)"},
        {"torch.nn.functional.relu", "F.relu"},
        {"99999999999999999999", "99999999999999999999"},
    };
    for (size_t i = 0; i < KF_COUNT(cases); i++)
        assert_writes("V**2", cases[i][0], kf_arena_printf(&arena, "%s ** 2", cases[i][1]));
    assert_fails(write_with("A.to(V)", "fp8"), "V=fp8: fp8 differs between devices");
    assert_fails(write_with("V", "n/a"), "V=n/a: not a number");
}

TEST(faults_are_found_before_any_job)
{
    static const struct refusal cases[] = {
        {" # only this", "empty"},
        {"torch.matmul(A, B", "column 13: '(' is never closed"},
        {"A)", "closes no bracket"},
        {"A[(0])", "']' does not match the '('"},
        {"A.to('cpu)", "column 6: this string is never closed"},
        {"'a\\", "never closed"},
        {"A +", "expected a value before the end"},
        {"A B", "column 3: expected an operator"},
        {"A * * B", "not '*'"},
        {"Y = A", "not '='"},
        {"A; B", "--let"},
        {"A\n-B", "second line"},
        {"A if B", "'else'"},
        {"import os", "not 'import'"},
        {"2N", "not a number"},
        {"f'{N}'", "f-strings"},
        {"A.to(\u2018cpu\u2019)", "curly quotes"},
        {"'\xff'", "not UTF-8"},
        {"lambda torch: 1", "reserved"},
        {"A @ W", "unknown name 'W'; if it is a tensor, give its shape: --shape W=DIMS"},
        {"F.relu(input)", "--shape input=DIMS"},
        {"troch.relu(A)", "did you mean 'torch'?"},
        {"[a for a in A], a", "unknown name 'a'; did you mean 'A'?"},
    };
    assert_refusals(write_out, cases);
}

static const char *repeated(const char *text, int times)
{
    struct kf_buf all = {0};
    while (times--)
        kf_buf_puts(&all, text);
    return kf_buf_finish(&all, &arena).data;
}

TEST(limits_are_named)
{
    assert_fails(write_out(repeated("A,", 32769)), "64 KiB");
    assert_fails(write_with(repeated("V,", 1000), repeated("a", 100)), "64 KiB");
    assert_fails(write_out(repeated("(", 5000)), "limit of 100");
    assert_fails(write_out(repeated("lambda:", 5000)), "limit of 200");
}

static const char *random_words(uint64_t *seed, int depth)
{
    static const char *const atoms[] = {"A", "B", "M", "N", "1.50", "'N #'", "torch . half"};
    static const char *const forms[] = {
        "$ + $",
        "$ ** $",
        "- $",
        "( $ , )",
        "[ $ , $ ]",
        "max ( $ , N = $ )",
        "A [ $ : $ ]",
        "( $ ) . N",
        "( lambda~N : $ )",
        "[ $~for~M~in~( $ ) ]",
        "( $~if~( $ )~else~$ )",
    };
    if (!depth)
        return atoms[unit_random(seed) % KF_COUNT(atoms)];
    struct kf_buf text = {0};
    for (const char *at = forms[unit_random(seed) % KF_COUNT(forms)]; *at; at++) {
        if (*at == '$')
            kf_buf_puts(&text, random_words(seed, depth - 1));
        else
            kf_buf_putc(&text, *at);
    }
    return kf_buf_finish(&text, &arena).data;
}

/* A space may go or grow; a ~ is one that must stay. */
static const char *respaced(uint64_t *seed, const char *words)
{
    static const char *const gaps[] = {" ", "\t ", "\n", " # ') M\n", "\\\n", "", ""};
    struct kf_buf text = {0};
    bool quoted = false;
    for (; *words; words++) {
        quoted ^= *words == '\'';
        if (quoted || !strchr(" ~", *words))
            kf_buf_putc(&text, *words);
        else
            kf_buf_puts(&text,
                        gaps[unit_random(seed) % (KF_COUNT(gaps) - (*words == '~' ? 2 : 0))]);
    }
    return kf_arena_printf(&arena, "(%s)", (const char *)kf_buf_finish(&text, &arena).data);
}

TEST(respacing_changes_nothing)
{
    for (uint64_t round = 0; round < 500; round++, kf_arena_reset(&arena)) {
        uint64_t seed = round;
        const char *words = random_words(&seed, 1 + (int)round % 4);
        assert_ok(write_out(respaced(&seed, words)));
        assert_writes(respaced(&seed, words), "0", written);
    }
}

TEST(noise_is_refused_or_settles)
{
    static const char letters[] = "AMN10.e_ ()[]{},:=*-'\"\\#\n";
    uint64_t seed = 5;
    int accepted = 0;
    for (int round = 0; round < 30000; round++, kf_arena_reset(&arena)) {
        char text[8] = {0};
        for (size_t i = 0; i <= (size_t)round % (sizeof text - 1); i++)
            text[i] = letters[unit_random(&seed) % (sizeof letters - 1)];
        if (write_out(text) == 0) {
            assert_writes(text, "0", written);
            accepted++;
        }
    }
    assert_true(accepted > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT(spelling_is_made_canonical),
        UNIT(only_free_names_are_axes),
        UNIT(values_become_python),
        UNIT(faults_are_found_before_any_job),
        UNIT(limits_are_named),
        UNIT(respacing_changes_nothing),
        UNIT(noise_is_refused_or_settles),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
