#include "common/metric-expr.h"

#include <ctype.h>
#include <math.h>

#include "common/alloc.h"
#include "common/buffer.h"

/* A binary operator is its own character. */
enum {
    OP_NUMBER = 256,
    OP_NAME,
    OP_NEGATE,
    OP_MIN,
    OP_MAX,
    OP_RATIO,
    OP_IF,
};

typedef struct Node {
    int op;
    int operands[3]; /* earlier nodes, or -1 */
    int depth;
    double number;
    char *name;
} Node;

/* The last node is the root. */
struct MetricExpr {
    Node *nodes;
    size_t n_nodes;
};

/* Its functions return the index of a node, or a negative errno. */
typedef struct Parser {
    const char *text, *at;
    MetricExpr *expr;
    int depth;
    Error *error;
} Parser;

/* Loosest first. */
static const char *const binary_levels[] = {"|", "^", "&", "<>", "+-", "*/%"};

static int parse_conditional(Parser *parser);

static int expected(const Parser *parser, const char *what) {
    return error_set(parser->error, -EINVAL, "expected %s at character %td of the formula", what,
                     parser->at - parser->text + 1);
}

static int too_deep(const Parser *parser) {
    return error_set(parser->error, -E2BIG, "the formula is more than %d operators deep",
                     METRIC_EXPR_DEPTH_MAX);
}

static int add_node(Parser *parser, int op, int first, int second, int third) {
    MetricExpr *expr = parser->expr;
    Node node = {.op = op, .operands = {first, second, third}};

    for (size_t i = 0; i < ELEMENTSOF(node.operands); i++)
        if (node.operands[i] >= 0)
            node.depth = MAX(node.depth, expr->nodes[node.operands[i]].depth + 1);
    if (node.depth > METRIC_EXPR_DEPTH_MAX)
        return too_deep(parser);

    *ARRAY_APPEND(expr->nodes, expr->n_nodes) = node;
    return (int)expr->n_nodes - 1;
}

/* Takes over `name`. */
static int add_leaf(Parser *parser, double number, char *name) {
    MetricExpr *expr = parser->expr;

    *ARRAY_APPEND(expr->nodes, expr->n_nodes) =
        (Node){.op = name ? OP_NAME : OP_NUMBER, .number = number, .name = name};
    return (int)expr->n_nodes - 1;
}

static size_t name_length(const char *text) {
    bool in_event = false;
    size_t n = 0;

    for (; text[n]; n++) {
        in_event ^= text[n] == '@';
        if (text[n] == '\\' && isgraph((unsigned char)text[n + 1]))
            n++;
        else if (!isalnum((unsigned char)text[n]) && !strchr("_.:@?", text[n]) &&
                 !(in_event && text[n] == '='))
            break;
    }
    return n;
}

static size_t number_length(const char *text) {
    static const char digits[] = "0123456789";
    size_t whole = strspn(text, digits), n = whole;

    if (text[n] == '.')
        n += 1 + strspn(text + n + 1, digits);
    if (whole == 0 && n <= 1)
        return 0;
    if (text[n] != 'e')
        return n;

    size_t exponent = n + 1 + (text[n + 1] == '-');
    size_t n_digits = strspn(text + exponent, digits);
    return n_digits > 0 ? exponent + n_digits : n;
}

static char peek(Parser *parser) {
    while (isspace((unsigned char)*parser->at))
        parser->at++;
    return *parser->at;
}

static bool take(Parser *parser, char character) {
    if (peek(parser) != character)
        return false;
    parser->at++;
    return true;
}

static bool take_word(Parser *parser, const char *word) {
    peek(parser);
    if (!startswith(parser->at, word) || name_length(parser->at) != strlen(word))
        return false;
    parser->at += strlen(word);
    return true;
}

/* nullptr if no name follows. */
static char *take_name(Parser *parser) {
    size_t hash = peek(parser) == '#', n = name_length(parser->at + hash);
    Buffer name = {};

    if (n == 0)
        return nullptr;
    for (const char *end = parser->at + hash + n; parser->at < end; parser->at++) {
        parser->at += *parser->at == '\\';
        buffer_put_u8(&name, tolower((unsigned char)*parser->at));
    }
    return buffer_take_string(&name);
}

static int parse_until(Parser *parser, char end, const char *what) {
    int node = parse_conditional(parser);

    return node < 0 || take(parser, end) ? node : expected(parser, what);
}

/* What follows the opening bracket of a call. */
static int parse_call(Parser *parser, const char *function) {
    if (streq(function, "has_event") || streq(function, "source_count") ||
        streq(function, "strcmp_cpuid_str")) {
        _cleanup_free_ char *argument = take_name(parser);

        if (!argument || !take(parser, ')'))
            return expected(parser, "a name and ')'");
        return add_leaf(parser, 0, xasprintf("%s(%s)", function, argument));
    }

    int op = streq(function, "min")       ? OP_MIN
             : streq(function, "max")     ? OP_MAX
             : streq(function, "d_ratio") ? OP_RATIO
                                          : 0;
    if (!op)
        return error_set(parser->error, -EINVAL, "the formula calls an unknown function, %s()",
                         function);

    int first = parse_until(parser, ',', "','");
    int second = first < 0 ? first : parse_until(parser, ')', "')'");
    return second < 0 ? second : add_node(parser, op, first, second, -1);
}

static int parse_operand(Parser *parser) {
    if (take(parser, '('))
        return parse_until(parser, ')', "')'");
    if (take_word(parser, "NaN"))
        return add_leaf(parser, NAN, nullptr);

    /* The longer reading wins, so "0x410fd493" is a name. */
    size_t n = number_length(parser->at);
    if (n > 0 && n >= name_length(parser->at)) {
        _cleanup_free_ char *number = xstrndup(parser->at, n);

        parser->at += n;
        return add_leaf(parser, strtod(number, nullptr), nullptr);
    }

    _cleanup_free_ char *name = take_name(parser);
    if (!name)
        return expected(parser, "a number, a name or '('");
    return take(parser, '(') ? parse_call(parser, name) : add_leaf(parser, 0, TAKE_PTR(name));
}

static int parse_signed(Parser *parser) {
    bool negative = false;

    while (take(parser, '-'))
        negative = !negative;

    int node = parse_operand(parser);
    return node >= 0 && negative ? add_node(parser, OP_NEGATE, node, -1, -1) : node;
}

static int parse_binary(Parser *parser, size_t level) {
    if (level == ELEMENTSOF(binary_levels))
        return parse_signed(parser);

    int left = parse_binary(parser, level + 1);
    while (left >= 0 && peek(parser) && strchr(binary_levels[level], *parser->at)) {
        int op = (unsigned char)*parser->at++;
        int right = parse_binary(parser, level + 1);

        left = right < 0 ? right : add_node(parser, op, left, right, -1);
    }
    return left;
}

/* What follows "`then` if". */
static int parse_choice(Parser *parser, int then) {
    int condition = parse_binary(parser, 0);
    if (condition < 0)
        return condition;
    if (!take_word(parser, "else"))
        return expected(parser, "'else'");

    int otherwise = parse_conditional(parser);
    return otherwise < 0 ? otherwise : add_node(parser, OP_IF, condition, then, otherwise);
}

static int parse_conditional(Parser *parser) {
    if (++parser->depth > METRIC_EXPR_DEPTH_MAX)
        return too_deep(parser);

    int node = parse_binary(parser, 0);
    if (node >= 0 && take_word(parser, "if"))
        node = parse_choice(parser, node);
    parser->depth--;
    return node;
}

int metric_expr_parse(const char *text, MetricExpr **ret, Error *error) {
    _cleanup_(metric_expr_freep) MetricExpr *expr = NEW(MetricExpr, 1);
    Parser parser = {.text = text, .at = text, .expr = expr, .error = error};

    if (strlen(text) > METRIC_EXPR_SIZE_MAX)
        return error_set(error, -E2BIG, "the formula is longer than %d characters",
                         (int)METRIC_EXPR_SIZE_MAX);

    int r = parse_until(&parser, '\0', "an operator");
    if (r < 0)
        return r;

    *ret = TAKE_PTR(expr);
    return 0;
}

void metric_expr_free(MetricExpr *expr) {
    for (size_t i = 0; i < expr->n_nodes; i++)
        free(expr->nodes[i].name);
    free(expr->nodes);
    free(expr);
}

static double apply(int op, double a, double b) {
    if (isnan(a) || isnan(b))
        return NAN;

    switch (op) {
    case '|':
        return a != 0 || b != 0;
    case '^':
        return (a != 0) != (b != 0);
    case '&':
        return a != 0 && b != 0;
    case '<':
        return a < b;
    case '>':
        return a > b;
    case '+':
        return a + b;
    case '-':
        return a - b;
    case '*':
        return a * b;
    case '/':
        return b == 0 ? NAN : a / b;
    case '%':
        return fmod(trunc(a), trunc(b));
    case OP_MIN:
        return MIN(a, b);
    case OP_MAX:
        return MAX(a, b);
    default:
        assert(op == OP_RATIO);
        return b == 0 ? 0 : a / b;
    }
}

static double evaluate(const Node *nodes, int index, MetricLookup lookup, void *userdata) {
    const Node *node = &nodes[index];

    if (node->op == OP_NUMBER)
        return node->number;
    if (node->op == OP_NAME)
        return lookup(node->name, userdata);

    double first = evaluate(nodes, node->operands[0], lookup, userdata);
    if (node->op == OP_NEGATE)
        return -first;
    if (node->op != OP_IF)
        return apply(node->op, first, evaluate(nodes, node->operands[1], lookup, userdata));
    if (!isnan(first))
        return evaluate(nodes, node->operands[first != 0 ? 1 : 2], lookup, userdata);

    evaluate(nodes, node->operands[1], lookup, userdata);
    evaluate(nodes, node->operands[2], lookup, userdata);
    return NAN;
}

double metric_expr_evaluate(const MetricExpr *expr, MetricLookup lookup, void *userdata) {
    return evaluate(expr->nodes, (int)expr->n_nodes - 1, lookup, userdata);
}
