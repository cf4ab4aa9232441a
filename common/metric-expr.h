#pragma once

/* The formulas of perf's metric tables: "MetricExpr". */

#include "common/error.h"

#define METRIC_EXPR_SIZE_MAX (64 * KIB)
#define METRIC_EXPR_DEPTH_MAX 256

/* How deep formulas may refer to each other. */
#define METRIC_NESTING_MAX 32

typedef struct MetricExpr MetricExpr;

/* Gives the value of a name, or NaN if it is not known. Names come in lower case and without their
 * escapes. What asks about the host is a name too: "#smt_on", "has_event(slots)",
 * "source_count(slots)", "strcmp_cpuid_str(0x410fd493)". */
typedef double (*MetricLookup)(const char *name, void *userdata);

int metric_expr_parse(const char *text, MetricExpr **ret, Error *error);
void metric_expr_free(MetricExpr *expr);
DEFINE_CLEANUP(MetricExpr *, metric_expr_free)

/* NaN spreads through every operator. An `if` looks up only the names of the branch that it takes,
 * or of both if its condition is NaN. So a lookup that knows only the constants gets to see exactly
 * the events that have to be counted. */
double metric_expr_evaluate(const MetricExpr *expr, MetricLookup lookup, void *userdata);
