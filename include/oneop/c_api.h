/* The values that cross the table of table.h. No layout or number here ever changes. */
#ifndef ONEOP_C_API_H
#define ONEOP_C_API_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ONEOP_MAX_RANK 8
#define ONEOP_MAX_TENSORS 16 /* inputs of one operator, and likewise outputs */
#define ONEOP_ABSENT (-1)    /* the rank of an omitted input or an unwanted output */

#ifdef _WIN32
#define ONEOP_EXPORT __declspec(dllexport)
#else
#define ONEOP_EXPORT __attribute__((visibility("default")))
#endif

/* NOLINTBEGIN(modernize-use-using): this header is C. */

typedef enum { ONEOP_OK, ONEOP_INVALID_ARGUMENT, ONEOP_FAILURE, ONEOP_OUT_OF_MEMORY } OneopStatus;
typedef enum { ONEOP_CPU, ONEOP_CUDA } OneopDevice;

/* The same text reaches the user in every host. */
typedef struct {
  char message[1024];
} OneopError;

/* ---- Extents ---- */

typedef enum {
  ONEOP_ADD,
  ONEOP_SUBTRACT,
  ONEOP_MULTIPLY,
  ONEOP_FLOOR_DIVIDE,
  ONEOP_CEIL_DIVIDE,
  ONEOP_MIN,
  ONEOP_MAX,
  ONEOP_BROADCAST, /* b where a is 1, otherwise a; the two must be equal unless one is 1 */
  ONEOP_EQUAL,     /* this and the next are requirements, and have no result */
  ONEOP_AT_MOST
} OneopOperation;

struct OneopAlgebra;

/* An integer when algebra is null. Otherwise value is a handle that only that algebra can read. */
typedef struct {
  int64_t value;
  const struct OneopAlgebra* algebra;
} OneopExtent;

/* A host's symbolic integers. It is consulted only when an operand is symbolic. `violation` is the
 * error to report if a requirement or broadcast turns out not to hold. Returns 0 for success. */
typedef struct OneopAlgebra {
  int32_t (*apply)(const struct OneopAlgebra* self, int32_t operation, const OneopExtent* a,
                   const OneopExtent* b, const char* violation, OneopExtent* result);
} OneopAlgebra;

/* ---- Arguments. A dtype is ONNX's TensorProto.DataType number, or 0 if it has none. ---- */

typedef struct {
  int32_t dtype;
  int32_t rank; /* may exceed ONEOP_MAX_RANK, so that infer() can word the refusal */
  OneopExtent extents[ONEOP_MAX_RANK];
  /* Outputs only. If `follows` names an input whose axis `channel_axis` is its innermost in memory,
   * a host with strides should lay the output out so too. -1 means row-major. */
  int32_t follows;
  int32_t channel_axis;
} OneopShape;

typedef struct {
  void* data;
  int32_t dtype;
  int32_t rank;
  int64_t shape[ONEOP_MAX_RANK];
  int64_t strides[ONEOP_MAX_RANK]; /* in elements; an output has no gaps and no overlap */
} OneopTensor;

typedef enum {
  ONEOP_NONE, /* not given: the default applies */
  ONEOP_INT,
  ONEOP_FLOAT,
  ONEOP_BOOL, /* held in `ints`; an ONEOP_INT of 0 or 1 is accepted in its place */
  ONEOP_STRING,
  ONEOP_INTS,
  ONEOP_FLOATS,
  ONEOP_OTHER /* something that no attribute can be */
} OneopKind;

/* An attribute's value. A scalar has a count of 1, and a string's count is its length in bytes. */
typedef struct {
  int32_t kind;
  int64_t count;
  const OneopExtent* ints;
  const float* floats;
  const char* text;
} OneopValue;

/* What the host lends to a kernel. */
typedef struct {
  int32_t device;
  int32_t device_index;  /* -1: the current one */
  int32_t deterministic; /* the user asked for the same bits on every run */
  void* stream;
  void* workspace;
  void* pool;
  /* Calls task(data, i) for each i in [0, count), and returns 0 once all are done. May be null. */
  int32_t (*parallel_for)(void* pool, int64_t count, void (*task)(void*, int64_t), void* data);
} OneopContext;

/* ---- Signatures ---- */

typedef enum { ONEOP_KEEP, ONEOP_LOWER, ONEOP_FLOAT32 } OneopAutocast;

typedef enum {
  ONEOP_OPTIONAL = 1,   /* an input that may be omitted, or an attribute that may have no value */
  ONEOP_CONTIGUOUS = 2, /* an input that the host must make row-major */
  ONEOP_SHAPE_ONLY = 4, /* an input whose values are never read */
  ONEOP_AUXILIARY = 8,  /* an output that exists for the backward operator */
  ONEOP_FILLED = 16,    /* an output that run() fills with `fill` before the kernel starts */
  ONEOP_REQUIRED = 32,  /* an attribute with no default */
  ONEOP_SYMBOLIC = 64,  /* an attribute that sets an extent */
  /* An input that is changed, and the output for its new values. These outputs come last, in their
   * inputs' order. A host may pass the input itself there, with its strides. Otherwise run() copies
   * the input into it first. */
  ONEOP_MUTATED = 128,
  ONEOP_WIDENED = 256 /* an output that is float32 where its variable is a half type */
} OneopFlag;

/* NOLINTEND(modernize-use-using) */

/* Registers the operators with the PyTorch in this process. Loading the file does that already if
 * PyTorch came first. Safe to repeat. Returns null, or the reason for failure. */
ONEOP_EXPORT const char* oneop_register_torch(void);

#ifdef __cplusplus
}
#endif

#endif /* ONEOP_C_API_H */
