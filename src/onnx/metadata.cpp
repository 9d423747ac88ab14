#include "onnx/metadata.h"

#include "onnx/model.h"
#include "onnx/wire.h"
#include "support/bytes.h"

namespace kiln::onnx {

Metadata read_metadata(const Array& bytes) {
  enum : uint8_t { kProducer = 2, kDomain = 4, kVersion = 5, kDescription = 6, kGraph = 7, kProperty = 14 };
  enum : uint8_t { kGraphName = 2, kGraphDescription = 10 };
  // A file that is no model gets the error that says what it is.
  decode_model(bytes);
  const Fields model(text_of(bytes_of(bytes)));
  Metadata metadata;
  for (Fields field = model; field.next();) {
    switch (field.number()) {
      case kProducer: metadata.producer = field.bytes(); break;
      case kDomain: metadata.domain = field.bytes(); break;
      case kVersion: metadata.version = field.integer(); break;
      case kDescription: metadata.description = field.bytes(); break;
      case kProperty: {
        const auto [key, value] = decode_entry(field.bytes());
        metadata.properties[std::string(key)] = value;
        break;
      }
      default: break;
    }
  }
  for (Fields field(parts_of(model, kGraph)); field.next();) {
    if (field.number() == kGraphName) metadata.graph_name = field.bytes();
    if (field.number() == kGraphDescription) metadata.graph_description = field.bytes();
  }
  return metadata;
}

}  // namespace kiln::onnx
