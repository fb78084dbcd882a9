/* Calls NCReLU through version 1 of the table, with the header that release 0.1.0 had. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "c_api.h"

int main(int argc, char** argv) {
  const OneopLibrary* (*open_table)(void) = dlsym(dlopen(argv[argc - 1], RTLD_NOW), "oneop_library");
  const OneopLibrary* table = open_table();
  printf("version %d\n", table->table_version);
  const OneopOperator* op = NULL;
  for (int i = 0; i < table->operator_count; ++i) {
    if (strcmp(table->operators[i]->name, "ncrelu") == 0) op = table->operators[i];
  }

  OneopError error;
  OneopShape given = {1, 2, {{1, NULL}, {2, NULL}}, -1, -1}, found;
  OneopValue dim = op->attributes[0].fallback;
  if (table->infer(op, &dim, &given, &found, &error) != ONEOP_OK) return 1;
  float x[2] = {2, -3}, y[4];
  const OneopTensor input = {x, 1, 2, {1, 2}, {2, 1}};
  const OneopTensor output = {y, 1, 2, {1, found.extents[1].value}, {4, 1}};
  const OneopContext context = {ONEOP_CPU};
  if (table->run(op, &dim, &input, &output, &context, &error) != ONEOP_OK) return 1;
  printf("%g %g %g %g\n", y[0], y[1], y[2], y[3]);

  const OneopExtent seven = {7, NULL};
  dim.ints = &seven;
  const int status = table->infer(op, &dim, &given, &found, &error);
  printf("%d %s\n", status, error.message);
  return 0;
}
