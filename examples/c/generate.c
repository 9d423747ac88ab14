// Continues a text with a language model, by always taking the likeliest token. Tokens go in and come out as
// numbers, since C has no tokenizer at hand.
//
//   kiln compile model.onnx --state auto --last-position logits -o model.kiln
//   generate model.kiln COUNT TOKEN...
#include <inttypes.h>
#include <kiln/runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void stop(const char* what, const char* why) {
  fprintf(stderr, "error: %s%s\n", what, why);
  exit(1);
}

static void check(kiln_status status) {
  if (status != KILN_OK) stop("", kiln_last_error());
}

static int64_t parse_number(const char* text) {
  char* end;
  const int64_t number = strtoll(text, &end, 10);
  if (end == text || *end != '\0' || number < 0 || number > INT32_MAX) stop("not a count or a token: ", text);
  return number;
}

// Each has an item for every position of the whole text.
typedef struct text {
  int64_t* tokens;
  int64_t* positions;
  int64_t* ones;
} text;

static void set_row(kiln_context* context, const char* name, const int64_t* row, int64_t length) {
  const int64_t shape[] = {1, length};
  check(kiln_context_set_input(context, name, KILN_INT64, shape, 2, row, (size_t)length * sizeof(int64_t)));
}

// The context holds the positions before `start`, so only the new ones are fed.
static void feed(kiln_context* context, const kiln_model_info* info, text all, int64_t start, int64_t end) {
  for (size_t i = 0; i < info->input_count; ++i) {
    const char* name = info->inputs[i]->name;
    if (strcmp(name, "input_ids") == 0) set_row(context, name, all.tokens + start, end - start);
    if (strcmp(name, "position_ids") == 0) set_row(context, name, all.positions + start, end - start);
    if (strcmp(name, "attention_mask") == 0) set_row(context, name, all.ones, end);
  }
}

static int64_t likeliest_token(const kiln_context* context) {
  const kiln_tensor* logits;
  check(kiln_context_get_output(context, "logits", &logits));
  if (logits->dtype != KILN_FLOAT32) stop("the logits are not float32", "");
  const int64_t words = logits->shape[logits->rank - 1];
  const float* last = (const float*)logits->data + logits->byte_size / (int64_t)sizeof(float) - words;
  int64_t best = 0;
  for (int64_t i = 1; i < words; ++i) best = last[i] > last[best] ? i : best;
  return best;
}

int main(int argc, char** argv) {
  if (argc < 4) stop("give a .kiln file, how many tokens to add, and the first tokens", "");
  const int64_t given = argc - 3;
  const int64_t length = given + parse_number(argv[2]);
  int64_t* memory = calloc((size_t)length, 3 * sizeof(int64_t));
  if (memory == NULL) stop("out of memory", "");
  const text all = {memory, memory + length, memory + 2 * length};
  for (int64_t i = 0; i < length; ++i) {
    if (i < given) all.tokens[i] = parse_number(argv[3 + i]);
    all.positions[i] = i;
    all.ones[i] = 1;
  }

  kiln_model* model;
  const kiln_model_info* info;
  kiln_context* context;
  check(kiln_model_load(argv[1], 0, &model));
  check(kiln_model_describe(model, &info));
  check(kiln_context_create(model, &context));
  for (int64_t start = 0, end = given; end < length; start = end++) {
    feed(context, info, all, start, end);
    check(kiln_context_run(context));
    all.tokens[end] = likeliest_token(context);
    printf("%" PRId64 "\n", all.tokens[end]);
  }

  kiln_context_free(context);
  kiln_model_free(model);
  free(memory);
  return 0;
}
