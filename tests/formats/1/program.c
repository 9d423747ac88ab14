// Runs a file that was compiled from model.txt through the C interface of the first release, and checks
// every result. Usage: program FILE
#include <kiln/runtime.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                                 \
  do {                                                                                   \
    if (!(condition)) {                                                                  \
      fprintf(stderr, "line %d: %s\n%s\n", __LINE__, #condition, kiln_last_error());     \
      exit(1);                                                                           \
    }                                                                                    \
  } while (0)

enum { ROWS = 1000 };
static float x[ROWS][4];
static float layer[ROWS][8];
static const int64_t trips = 3;
static const uint8_t flip = 1;

static void check_description(const kiln_model* model) {
  const kiln_model_info* info;
  CHECK(kiln_model_describe(model, &info) == KILN_OK);
  CHECK(info->input_count == 3 && info->output_count == 4 && info->dim_count == 1);
  const kiln_port* first = info->inputs[0];
  CHECK(strcmp(first->name, "x") == 0 && first->dtype == KILN_FLOAT32 && first->rank == 2);
  CHECK(first->shape[0] == KILN_UNKNOWN && first->shape[1] == 4 && strcmp(first->shape_text[0], "n") == 0);
  CHECK(strcmp(info->outputs[2]->name, "positives") == 0 && info->outputs[2]->dtype == KILN_INT64);
  CHECK(strcmp(info->dims[0]->name, "n") == 0 && info->dims[0]->min == 1 && info->dims[0]->max == 1024);
}

static kiln_status run(kiln_context* context, int64_t rows) {
  const int64_t shape[] = {rows, 4};
  CHECK(kiln_context_set_input(context, "x", KILN_FLOAT32, shape, 2, x, rows * sizeof x[0]) == KILN_OK);
  CHECK(kiln_context_set_input(context, "trips", KILN_INT64, NULL, 0, &trips, sizeof trips) == KILN_OK);
  CHECK(kiln_context_set_input(context, "flip", KILN_BOOL, NULL, 0, &flip, sizeof flip) == KILN_OK);
  return kiln_context_run(context);
}

static const kiln_tensor* output(const kiln_context* context, const char* name) {
  const kiln_tensor* tensor;
  CHECK(kiln_context_get_output(context, name, &tensor) == KILN_OK && tensor->rank == 2);
  return tensor;
}

static void check_results(const kiln_context* context) {
  const float* waves = output(context, "waves")->data;
  const float* doubled = output(context, "doubled")->data;
  const int64_t* positives = output(context, "positives")->data;
  const int64_t count = output(context, "positives")->shape[1];
  int64_t seen = 0;
  for (int i = 0; i < ROWS; ++i) {
    float sum = 0;
    for (int k = 0; k < 4; ++k) {
      sum += x[i][k] * (float)(k + 1);
      CHECK(fabsf(waves[4 * i + k] - sinf(x[i][k])) < 1e-6F);
      CHECK(doubled[4 * i + k] == -8 * x[i][k]);
      if (x[i][k] <= 0) continue;
      CHECK(seen < count && positives[seen] == i && positives[count + seen] == k);
      ++seen;
    }
    for (int j = 0; j < 8; ++j) CHECK(layer[i][j] == fmaxf(sum * (float)(j + 1), 0));
  }
  CHECK(seen == count);
}

int main(int count, char** arguments) {
  CHECK(count == 2 && strlen(kiln_version()) > 0);
  for (int i = 0; i < 4 * ROWS; ++i) x[i / 4][i % 4] = (float)(i % 7 - 3);

  kiln_model* model;
  CHECK(kiln_model_load_memory(x, sizeof x, 1, &model) == KILN_INVALID_MODEL && model == NULL);
  CHECK(kiln_model_load(arguments[1], 2, &model) == KILN_OK);
  check_description(model);

  kiln_context* context;
  CHECK(kiln_context_create(model, &context) == KILN_OK);
  kiln_model_free(model);
  CHECK(kiln_context_set_output(context, "layer", layer, sizeof layer) == KILN_OK);
  // The rows must come in pairs.
  CHECK(run(context, 3) == KILN_INVALID_ARGUMENT);
  CHECK(run(context, ROWS) == KILN_OK);
  check_results(context);

  CHECK(kiln_context_infer_shapes(context) == KILN_OK);
  CHECK(output(context, "waves")->shape[0] == ROWS / 2 && output(context, "waves")->byte_size == sizeof x);
  CHECK(output(context, "positives")->shape[1] == KILN_UNKNOWN);
  kiln_context_free(context);
  puts("passed");
  return 0;
}
