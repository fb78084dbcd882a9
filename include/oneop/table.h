/* The table, version 2: the whole binary contract between a library's operators and their hosts.
 *
 * A library exports oneop_table(). A caller lists the signatures, and for each call runs infer(),
 * allocates the outputs and the workspace, then runs run(). No exception crosses this interface.
 *
 * Every struct here starts with its size in bytes, is reached by pointer, and only ever grows at
 * the end. So a reader checks `size` before it reads a field that is marked as later, and
 * a library takes the fields that a shorter OneopCall lacks to be zero. The values that these
 * structs hold are in c_api.h. */
#ifndef ONEOP_TABLE_H
#define ONEOP_TABLE_H

#include <oneop/c_api.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using): this header is C. */

/* What an argument of a backward operator is to its forward. `wired_to` then counts among the
 * forward's inputs, outputs or attributes. */
typedef enum {
  ONEOP_UNWIRED, /* any argument of a forward operator, and the attribute "wanted" */
  ONEOP_FORWARD_INPUT,
  ONEOP_FORWARD_OUTPUT,
  ONEOP_OUTPUT_GRADIENT,
  ONEOP_INPUT_GRADIENT,
  ONEOP_FORWARD_ATTRIBUTE,
  ONEOP_INPUT_TANGENT /* of a tangent operator */
} OneopWiring;

typedef struct {
  size_t size;
  int32_t number;   /* ONNX's */
  const char* name; /* PyTorch's and NumPy's */
} OneopDtypeInfo;

/* An input or an output. */
typedef struct {
  size_t size;
  const char* name;
  const char* variable; /* tensors with the same variable have the same dtype */
  uint32_t dtypes;      /* bit n: dtype n is allowed */
  uint32_t flags;       /* OneopFlag */
  int32_t autocast;     /* OneopAutocast */
  int32_t typed_by;     /* the attribute that names this output's dtype, or -1 */
  double fill;
  int32_t wiring; /* OneopWiring */
  int32_t wired_to;
  int32_t position; /* of an input, among the arguments of a function that takes attributes too */
  /* A letter for each leading axis along which the work splits, and '_' for another axis. Or "..."
   * for all the leading axes, which broadcast, and then '_' for each other axis. An output that
   * lacks a batch axis is the sum of the pieces' outputs. Never null. */
  const char* batch_axes;

  /* This came later. */

  /* The output that says how much of this one's first axis is in use, or -1. */
  int32_t counted_by;
} OneopPortInfo;

typedef struct {
  size_t size;
  const char* name;
  int32_t kind;               /* OneopKind */
  uint32_t flags;             /* OneopFlag */
  int64_t length;             /* of a list, or -1 for any */
  const char* const* choices; /* of a string, or none if it may be any; ends with null */
  OneopValue fallback;
  int32_t wiring; /* OneopWiring */
  int32_t wired_to;
  int32_t position; /* as an input's */
} OneopAttributeInfo;

typedef struct {
  size_t size;
  const char* name;
  const char* onnx_type;
  const char* doc;
  /* The operator whose gradient this one computes, or null. A backward operator's last attribute,
   * "wanted", has bit n set when output n is wanted. Other outputs get the shape [0]. */
  const char* backward_of;
  uint32_t devices;          /* bit n: this build has a kernel for device n */
  uint32_t source_devices;   /* bit n: the source has one, which a build may have left out */
  uint32_t nondeterministic; /* bit n: that kernel cannot give the same bits on every run */
  int32_t input_count;
  int32_t output_count;
  int32_t attribute_count;
  const OneopPortInfo* const* inputs;
  const OneopPortInfo* const* outputs;
  const OneopAttributeInfo* const* attributes;
  const void* definition; /* private to the library */

  /* The rest came later. */

  /* Another type that its nodes may have in stored files, or "". */
  const char* onnx_alias;
  /* The operator whose forward-mode derivative this one computes, or null. It has that one's inputs
   * and then their tangents, its attributes, and in place of each output that output's tangent. */
  const char* tangent_of;
  /* Not 0 if its CUDA kernel only queues work on the stream, so that a graph may capture it. */
  int32_t capturable;
} OneopSignature;

/* The arguments of all the functions. Each reads only the fields that it names below. Inputs left
 * off the end are absent, and attributes left off the end have their defaults. */
typedef struct {
  size_t size;
  const OneopSignature* op;
  int32_t attribute_count;
  int32_t input_count;
  int32_t output_count;
  const OneopValue* attributes;
  const OneopShape* input_shapes;
  OneopShape* output_shapes;
  const OneopTensor* inputs;
  const OneopTensor* outputs;
  OneopContext context;
  int64_t workspace_bytes;
  OneopError* error; /* written on failure */
} OneopCall;

typedef struct {
  size_t size;
  int32_t table_version; /* 2 */
  int32_t version;       /* the author's, and the version of the ONNX domain */
  const char* name;
  const char* toolkit_version;
  const char* instruction_set;   /* of the CPU kernels chosen on this machine */
  const char* error;             /* why the library cannot be used, or null */
  const char* const* references; /* Python sources; ends with null */
  int32_t dtype_count;
  int32_t operator_count;
  const OneopDtypeInfo* const* dtypes; /* all that its toolkit knows */
  const OneopSignature* const* operators;

  /* All are thread-safe, and return a status. */

  /* Checks `attributes` alone, for hosts that see them before any tensor. */
  int32_t (*check)(OneopCall* call);
  /* Checks `attributes` and `input_shapes`, and writes `output_shapes`. */
  int32_t (*infer)(OneopCall* call);
  /* Takes what run() does, reads no data, and writes `workspace_bytes`, to be aligned to 16. */
  int32_t (*workspace)(OneopCall* call);
  /* Runs the kernel in `context`, on `attributes` and `inputs` that infer() accepted, and on
   * `outputs` of the shapes that it gave. */
  int32_t (*run)(OneopCall* call);
  /* Copies the dense inputs[0] from the device of `context` to outputs[0] on the CPU, and waits. */
  int32_t (*download)(OneopCall* call);
} OneopTable;

/* NOLINTEND(modernize-use-using) */

ONEOP_EXPORT const OneopTable* oneop_table(void);

#ifdef __cplusplus
}
#endif

#endif /* ONEOP_TABLE_H */
