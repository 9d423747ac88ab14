// What the NVRTC stand-in hands out as a cubin or as PTX: a host shared object, in hexadecimal, under a line
// that says which of the two it is and for which architecture.
#pragma once

#include <cstdio>
#include <optional>
#include <string>
#include <string_view>

namespace emu {

struct Image {
  bool is_ptx = false;
  /// Such as 90.
  int arch = 0;
  std::string object;
  /// Of PTX: 90 for ".version 9.0".
  int version = 90;
};

inline constexpr std::string_view kHexDigits = "0123456789abcdef";

/// With the closing NUL.
inline std::string encode(const Image& image) {
  std::string text = std::string("// emulated ") + (image.is_ptx ? "ptx" : "cubin");
  text += " sm_" + std::to_string(image.arch) + '\n';
  if (image.is_ptx) {
    text +=
        ".version " + std::to_string(image.version / 10) + '.' + std::to_string(image.version % 10) + '\n';
  }
  for (const unsigned char byte : image.object) text += {kHexDigits[byte / 16], kHexDigits[byte % 16]};
  return text + '\0';
}

inline std::optional<Image> decode(std::string_view text) {
  Image image;
  char kind[6] = {};
  if (std::sscanf(text.data(), "// emulated %5s sm_%d", kind, &image.arch) != 2) return std::nullopt;
  image.is_ptx = std::string_view(kind) == "ptx";
  int major = 0;
  int minor = 0;
  if (std::sscanf(&text[text.find('\n')], " .version %d.%d", &major, &minor) == 2)
    image.version = 10 * major + minor;
  for (size_t i = text.rfind('\n') + 1; i + 1 < text.size(); i += 2) {
    image.object += static_cast<char>(kHexDigits.find(text[i]) * 16 + kHexDigits.find(text[i + 1]));
  }
  return image;
}

}  // namespace emu
