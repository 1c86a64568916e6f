#include "lib/analysis/expression/expression.h"

#include "common/text.h"
#include "lib/analysis/expression/syntax.h"
#include "proto/dtype.h"
#include "proto/kinds/trace.h"

#include <ctype.h>
#include <strings.h>

#define MODULES "torch F math"

/* Without `input`, which is far more likely to be a tensor that lacks its shape. */
#define BUILTINS                                                                                   \
    "abs aiter all anext any ascii bin bool bytearray bytes callable chr classmethod compile "     \
    "complex delattr dict dir divmod enumerate eval exec exit filter float format frozenset "      \
    "getattr globals hasattr hash hex id int isinstance issubclass iter len list locals map max "  \
    "memoryview min next object oct open ord pow print property quit range repr reversed round "   \
    "set setattr slice sorted staticmethod str sum super tuple type vars zip Ellipsis "            \
    "NotImplemented StopIteration SystemExit KeyboardInterrupt GeneratorExit"

struct kf_expression_gap {
    const char *before;
    int axis;
    char next; /* '.' before an attribute, '*' before ** ( or [, otherwise 0 */
};

struct writer {
    struct kf_arena *arena;
    struct kf_expression expression;
    struct kf_buf text;
    bool f_is_module;
    struct kf_error *err;
};

static int too_long(struct kf_error *err)
{
    return kf_fail(err, -E2BIG, "the expression is longer than the limit of 64 KiB");
}

static bool is_builtin(const char *name)
{
    return kf_word_among(name, BUILTINS) || kf_text_starts(name, "__") ||
           kf_text_ends(name, "Error") || kf_text_ends(name, "Exception") ||
           kf_text_ends(name, "Warning");
}

static bool has_attribute(const struct kf_token *token, const char *names)
{
    return kf_text_equal(token[1].text, ".") && kf_word_among(token[2].text, names);
}

static int unknown_name(const struct writer *writer, const struct kf_token *token)
{
    const char *name = token->text;
    const struct kf_scope *scope = writer->expression.scope;
    struct kf_nearest nearest = {.word = name};
    KF_EACH (tensor, scope->tensors)
        kf_nearest_offer(&nearest, *tensor);
    if (scope->axes.offer)
        scope->axes.offer(scope->axes.context, &nearest);
    kf_nearest_offer(&nearest, "torch");
    kf_nearest_offer(&nearest, "F");
    if (kf_text_equal(token[1].text, "(") && !nearest.best)
        return kf_fail(writer->err, -EINVAL,
                       "unknown name '%.80s'; name a function with its module, as in %.80s.%.80s",
                       name, kf_text_or(scope->own_module, "torch"), name);
    if (kf_text_equal(token[1].text, ".") && kf_word_among(name, "nn linalg fft special ops"))
        return kf_fail(writer->err, -EINVAL, "unknown name '%s'; write torch.%s", name, name);
    return kf_fail(
        writer->err, -EINVAL,
        "unknown name '%.80s'%s it is a tensor, give its shape: --shape %.80s=DIMS%s", name,
        nearest.best ? kf_arena_printf(writer->arena, "%s If", kf_nearest_hint(&nearest)) : "; if",
        name,
        kf_text_equal(token[1].text, ".")
            ? "; if it is your own module, send its file or package with --with"
            : "");
}

/* Gives how many more tokens it took. */
static int put_torch(struct writer *writer, const struct kf_token *token)
{
    if (writer->f_is_module && has_attribute(token, "nn") &&
        has_attribute(token + 2, "functional")) {
        kf_buf_putc(&writer->text, 'F');
        return 4;
    }
    if (has_attribute(token, "half float double short int long chalf cfloat cdouble")) {
        kf_buf_printf(&writer->text, "torch.%s", kf_dtype_match(token[2].text)->name);
        return 2;
    }
    kf_buf_puts(&writer->text, "torch");
    return 0;
}

static void put_gap(struct writer *writer, int axis, const char *next)
{
    struct kf_expression_gap gap = {kf_buf_finish(&writer->text, writer->arena).data, axis, 0};
    if (kf_word_among(next, ". ** ( ["))
        gap.next = *next == '.' ? '.' : '*';
    *KF_PUSH(writer->arena, &writer->expression.gaps) = gap;
}

/* Gives how many more tokens it took, or an error. */
static int put_free_name(struct writer *writer, const struct kf_token *token)
{
    const struct kf_scope *scope = writer->expression.scope;
    const char *name = token->text;
    for (size_t i = 0; i < scope->tensors.count; i++) {
        if (strcmp(scope->tensors.items[i], name) == 0) {
            *KF_PUSH(writer->arena, &writer->expression.uses) = (int64_t)i;
            kf_buf_puts(&writer->text, name);
            return 0;
        }
    }
    if (strcmp(name, "torch") == 0)
        return put_torch(writer, token);
    /* An axis may be called F or max, and leave F.relu(X) and max(a, b) alone. */
    bool module = kf_word_among(name, MODULES);
    const struct kf_axis_lookup *axes = &scope->axes;
    if ((module || is_builtin(name)) && (!axes->has || !axes->has(axes->context, name) ||
                                         kf_text_equal(token[1].text, module ? "." : "("))) {
        kf_buf_puts(&writer->text, name);
        return 0;
    }
    int axis = axes->use ? axes->use(axes->context, kf_arena_strdup(writer->arena, name)) : -1;
    if (axis < 0)
        return unknown_name(writer, token);
    put_gap(writer, axis, token[1].text);
    return 0;
}

static int put_tokens(struct writer *writer, const struct kf_tokens *tokens)
{
    int depth = 0;
    for (const struct kf_token *token = tokens->items; token->type != KF_TOKEN_END; token++) {
        if (token->omitted)
            continue;
        depth += kf_word_among(token->text, "( [ {") - kf_word_among(token->text, ") ] }");
        if (!depth && (token->type == KF_TOKEN_KEYWORD || token->type == KF_TOKEN_OPERATOR))
            writer->expression.compound |= !kf_word_among(token->text, ". ) ] }");
        if (token->spaced)
            kf_buf_putc(&writer->text, ' ');
        if (token->free) {
            int taken = put_free_name(writer, token);
            if (taken < 0)
                return taken;
            token += taken;
        } else if (token->type == KF_TOKEN_NUMBER && kf_text_equal(token[1].text, ".")) {
            kf_buf_printf(&writer->text, "(%s)", token->text);
        } else {
            kf_buf_puts(&writer->text, token->text);
        }
    }
    return 0;
}

int kf_expression_check_name(const char *name, struct kf_error *err)
{
    if (kf_word_type(name) != KF_TOKEN_NAME || strcmp(name, "torch") == 0)
        return kf_fail(err, -EINVAL, "the name '%.80s' is reserved; choose another", name);
    return 0;
}

static int check_bindings(struct writer *writer, const struct kf_tokens *tokens)
{
    writer->f_is_module = !kf_strings_contain(&writer->expression.scope->tensors, "F");
    KF_EACH (token, *tokens) {
        if (token->binds && kf_expression_check_name(token->text, writer->err) < 0)
            return -EINVAL;
        if (token->binds && strcmp(token->text, "F") == 0)
            writer->f_is_module = false;
    }
    return 0;
}

/* A file's own name reads as a bad number or a subtraction, and the error for that misleads. */
static void advise_on_renamed(const char *text, const struct kf_scope *scope, struct kf_error *err)
{
    const struct kf_pair *longest = NULL;
    KF_EACH (file, scope->renamed) {
        size_t length = strlen(file->name);
        for (const char *at = text; (at = strstr(at, file->name)); at++) {
            bool starts = at == text || !(isalnum((unsigned char)at[-1]) || strchr("_.", at[-1]));
            if (starts && at[length] == '.' && !isdigit((unsigned char)at[length + 1]) &&
                (!longest || length > strlen(longest->name)))
                longest = file;
        }
    }
    if (longest)
        kf_error_set(err, "'%s' is not a name in Python; write that module as %s", longest->name,
                     longest->value);
}

int kf_expression_parse(struct kf_arena *arena, const char *text, const struct kf_scope *scope,
                        struct kf_expression *ret, struct kf_error *err)
{
    if (strlen(text) > KF_MAX_EXPRESSION)
        return too_long(err);
    if (!kf_utf8_valid(text, strlen(text)))
        return kf_fail(err, -EINVAL, "the expression is not UTF-8");
    struct kf_arena scratch = {0};
    struct kf_tokens tokens;
    struct writer writer = {.arena = arena, .expression.scope = scope, .err = err};
    int rc = kf_tokenize(&scratch, text, &tokens, err);
    if (rc == 0)
        rc = kf_syntax_check(&tokens, err);
    if (rc == 0)
        rc = check_bindings(&writer, &tokens);
    if (rc == 0)
        rc = put_tokens(&writer, &tokens);
    writer.expression.tail = kf_buf_finish(&writer.text, arena).data;
    kf_arena_done(&scratch);
    if (rc == 0)
        *ret = writer.expression;
    else
        advise_on_renamed(text, scope, err);
    return rc;
}

/* The Python for a value that is one word: a truth value, a dtype or else a string. */
static int spell_word(struct kf_arena *arena, const char **text, struct kf_error *err)
{
    const char *word = *text;
    const struct kf_dtype *dtype = kf_dtype_match(word);
    if (strcasecmp(word, "true") == 0)
        *text = "True";
    else if (strcasecmp(word, "false") == 0)
        *text = "False";
    else if (strcmp(word, "None") == 0)
        *text = "None";
    else if (strcasecmp(word, "inf") == 0)
        *text = "math.inf";
    else if (strcasecmp(word, "nan") == 0)
        *text = "math.nan";
    else if (!dtype)
        *text = kf_arena_printf(arena, "'%s'", word);
    else if (strcmp(dtype->name, "fp8") != 0)
        *text = kf_arena_printf(arena, "torch.%s", dtype->name);
    else
        return kf_fail(err, -EINVAL,
                       "fp8 differs between devices, so an expression cannot name it; "
                       "use a tensor's .dtype, or float8_e4m3fn");
    return 0;
}

/* Spells a value as its text would be spelled, had the user written it in the gap. */
static int put_value(struct kf_arena *arena, const struct kf_scope *scope, const char *text,
                     char next, struct kf_buf *out, struct kf_error *err)
{
    int64_t integer;
    double real;
    bool number = true, negative = *text == '-', compound = false;
    if (kf_parse_int(text, &integer)) {
        text += strspn(text, "+-");
        while (text[0] == '0' && text[1])
            text++;
    } else if (strcasecmp(text, "-inf") == 0) {
        text = "math.inf";
        number = false;
    } else if (*text && !text[kf_name_length(text)]) {
        int rc = spell_word(arena, &text, err);
        if (rc < 0)
            return rc;
        number = false;
    } else {
        number = kf_parse_float(text, &real);
        negative &= number;
        /* No tensors: a let's place in the order cannot depend on the point. */
        struct kf_scope bare = {0};
        struct kf_expression value;
        int rc =
            kf_expression_parse(arena, text + (number && strchr("+-", *text)), &bare, &value, NULL);
        if (rc != 0)
            return kf_fail(
                err, rc,
                "not a number, a word, or Python over torch, F and math; put other text in quotes");
        if (kf_text_starts(value.tail, "F.") && kf_strings_contain(&scope->tensors, "F"))
            return kf_fail(err, -EINVAL, "a tensor is called F; rename it");
        text = value.tail;
        compound = value.compound;
    }
    bool brackets = compound || (number && next == '.') || (negative && next);
    kf_buf_puts(out, brackets ? "(" : "");
    kf_buf_puts(out, negative ? "-" : "");
    kf_buf_puts(out, text);
    kf_buf_puts(out, brackets ? ")" : "");
    return 0;
}

int kf_expression_write(struct kf_arena *arena, const struct kf_expression *expression,
                        const struct kf_pairs *point, const char **ret, struct kf_error *err)
{
    struct kf_buf text = {0};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < expression->gaps.count; i++) {
        const struct kf_expression_gap *gap = &expression->gaps.items[i];
        const struct kf_pair *axis = &point->items[gap->axis];
        kf_buf_puts(&text, gap->before);
        rc = put_value(arena, expression->scope, axis->value, gap->next, &text, err);
        if (rc < 0)
            kf_error_prefix(err, "%s=%.80s", axis->name, axis->value);
        else if (text.size > KF_MAX_EXPRESSION)
            rc = too_long(err);
    }
    if (rc == 0 && expression->gaps.count) {
        kf_buf_puts(&text, expression->tail);
        *ret = kf_buf_finish(&text, arena).data;
    } else if (rc == 0) {
        *ret = expression->tail;
    }
    kf_buf_done(&text);
    return rc;
}
