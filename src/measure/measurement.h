// What `kiln-measure` prints and `kiln profile --measured` reads.
#pragma once

#include <filesystem>
#include <map>

#include "measure/recorder.h"

namespace kiln::measure {

struct Measurement {
  std::string device;
  int threads = 0;
  std::map<std::string, std::vector<int64_t>> input_shapes;
  /// The outputs agreed with the saved ones to within this.
  double tolerance = 0;
  /// To load the code and the weights, which on OpenCL builds the kernels.
  double load_seconds = 0;
  /// Of whole runs, from inputs on the host to outputs on the host.
  size_t runs = 0;
  Statistics latency;
  KernelTimes kernels;
};

std::string to_json(const Measurement& measurement, const Model& model);

/// Throws unless the file is a measurement of this very model.
Measurement read_measurement(const std::filesystem::path& path, const Model& model);

}  // namespace kiln::measure
