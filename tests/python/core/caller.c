/* Runs ncrelu through the table of the library that its argument names, and then misuses it. */
#include <dlfcn.h>
#include <oneop/table.h>
#include <stdio.h>
#include <string.h>

int main(int count, char** arguments) {
  void* handle = count == 2 ? dlopen(arguments[1], RTLD_NOW) : NULL;
  if (handle == NULL) return 1;
  const OneopTable* table = ((const OneopTable* (*)(void))dlsym(handle, "oneop_table"))();
  printf("version %d\n", table->table_version);

  OneopError error;
  OneopCall call = {.size = sizeof call, .input_count = 1, .output_count = 1, .error = &error};
  for (int i = 0; i < table->operator_count; ++i) {
    if (strcmp(table->operators[i]->name, "ncrelu") == 0) call.op = table->operators[i];
  }
  const OneopShape given = {.dtype = 1, .rank = 2, .extents = {{1, NULL}, {2, NULL}}};
  OneopShape found;
  call.input_shapes = &given;
  call.output_shapes = &found;
  if (table->infer(&call) != ONEOP_OK || found.extents[1].value != 4) return 2;

  float x[] = {2, -3};
  float y[4];
  const OneopTensor input = {x, 1, 2, {1, 2}, {2, 1}};
  const OneopTensor output = {y, 1, 2, {1, 4}, {4, 1}};
  call.inputs = &input;
  call.outputs = &output;
  if (table->run(&call) != ONEOP_OK) return 3;
  printf("%g %g %g %g\n", y[0], y[1], y[2], y[3]);

  const OneopExtent seven = {7, NULL};
  const OneopValue dim = {.kind = ONEOP_INT, .count = 1, .ints = &seven};
  call.attributes = &dim;
  call.attribute_count = 1;
  const int status = table->infer(&call);
  printf("%d %s\n", status, error.message);
  return 0;
}
