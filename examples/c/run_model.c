// Runs a .kiln file on raw tensors, which NumPy's tofile writes and fromfile reads.
//
//   run_model                                 lists this machine's devices, each as a target
//   run_model MODEL.kiln                      lists the model's inputs and outputs
//   run_model MODEL.kiln FOLDER SHAPE...      takes a shape such as 4x1x28x28 for each input ("" for a scalar),
//                                             reads FOLDER/input0.bin and so on, and writes FOLDER/output0.bin
#include <inttypes.h>
#include <kiln/runtime.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_AXES = 16, LONGEST_PATH = 4096 };

static void stop(const char* what, const char* why) {
  fprintf(stderr, "error: %s%s\n", what, why);
  exit(1);
}

static void check(kiln_status status) {
  if (status != KILN_OK) stop("", kiln_last_error());
}

static void print_devices(void) {
  const kiln_device_list* list;
  check(kiln_list_devices(&list));
  for (size_t i = 0; i < list->device_count; ++i) {
    const kiln_device* device = list->devices[i];
    printf("%s %d: %s\n", device->kind, device->number, device->name);
    for (size_t j = 0; j < device->target_count; ++j) printf("  --target %s\n", device->targets[j]);
  }
  for (size_t i = 0; i < list->absence_count; ++i) printf("%s\n", list->absences[i]);
}

static void print_ports(const char* kind, const kiln_port* const* ports, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    printf("%s %s [", kind, ports[i]->name);
    for (size_t j = 0; j < ports[i]->rank; ++j) printf("%s%s", j ? ", " : "", ports[i]->shape_text[j]);
    printf("]\n");
  }
}

static size_t parse_shape(char* text, int64_t* shape) {
  size_t rank = 0;
  for (char* end = text; *text != '\0'; text = *end == 'x' ? end + 1 : end) {
    if (rank == MOST_AXES) stop("too many axes: ", text);
    shape[rank++] = strtoll(text, &end, 10);
    if (end == text) stop("not a number: ", text);
  }
  return rank;
}

static void* read_file(const char* path, size_t* size) {
  FILE* file = fopen(path, "rb");
  if (file == NULL || fseek(file, 0, SEEK_END) != 0) stop("cannot open ", path);
  *size = (size_t)ftell(file);
  rewind(file);
  void* data = malloc(*size + 1);
  if (data == NULL || fread(data, 1, *size, file) != *size) stop("cannot read ", path);
  fclose(file);
  return data;
}

static void write_file(const char* path, const void* data, size_t size) {
  FILE* file = fopen(path, "wb");
  if (file == NULL || fwrite(data, 1, size, file) != size || fclose(file) != 0) stop("cannot write ", path);
}

static void run(const kiln_model* model, const kiln_model_info* info, const char* folder, char** shapes) {
  char path[LONGEST_PATH];
  void** inputs = calloc(info->input_count + 1, sizeof(void*));
  if (inputs == NULL) stop("out of memory", "");
  kiln_context* context;
  check(kiln_context_create(model, &context));

  for (size_t i = 0; i < info->input_count; ++i) {
    const kiln_port* port = info->inputs[i];
    int64_t shape[MOST_AXES];
    const size_t rank = parse_shape(shapes[i], shape);
    size_t size;
    snprintf(path, sizeof(path), "%s/input%zu.bin", folder, i);
    inputs[i] = read_file(path, &size);
    check(kiln_context_set_input(context, port->name, port->dtype, shape, rank, inputs[i], size));
  }

  check(kiln_context_run(context));

  for (size_t i = 0; i < info->output_count; ++i) {
    const kiln_tensor* output;
    check(kiln_context_get_output(context, info->outputs[i]->name, &output));
    snprintf(path, sizeof(path), "%s/output%zu.bin", folder, i);
    write_file(path, output->data, (size_t)output->byte_size);
    printf("%s ", info->outputs[i]->name);
    for (size_t j = 0; j < output->rank; ++j) printf("%s%" PRId64, j ? "x" : "", output->shape[j]);
    printf("\n");
  }

  kiln_context_free(context);
  for (size_t i = 0; i < info->input_count; ++i) free(inputs[i]);
  free(inputs);
}

int main(int argc, char** argv) {
  if (argc == 1) {
    print_devices();
    return 0;
  }
  kiln_model* model;
  const kiln_model_info* info;
  check(kiln_model_load(argv[1], 0, &model));
  check(kiln_model_describe(model, &info));
  if (argc == 2) {
    printf("target %s\n", info->target);
    print_ports("input", info->inputs, info->input_count);
    print_ports("output", info->outputs, info->output_count);
  } else {
    if ((size_t)argc - 3 != info->input_count) stop("give one shape for each input", "");
    run(model, info, argv[2], argv + 3);
  }
  kiln_model_free(model);
  return 0;
}
