// The one reader and writer of .dace files. docs/model-file.md has the layout.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "deltace/model.hpp"

namespace deltace {

inline constexpr uint32_t kFormatVersion = 2;
inline constexpr uint64_t kMaxFileBytes = uint64_t(1) << 30;
inline constexpr std::string_view kFileMagic{"\211DACE\r\n\032", 8};

/// The bytes of a model file. Throws ModelError if the model is invalid or too large.
std::string serialise(const Model& model);

/// A valid model, or a ModelError whose message starts with `name`.
Model parse_model(std::string_view bytes, const std::string& name);

/// As `parse_model`. The header is checked before the rest of the file is read.
Model read_model(const std::string& path);

/// CRC-32, as in zlib.
uint32_t checksum(std::string_view bytes);

}  // namespace deltace
