#include "deltace/model_file.hpp"

#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <type_traits>

#include "deltace/error.hpp"
#include "text.hpp"

namespace deltace {
namespace {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "model files are little-endian");
static_assert(sizeof(Contribution) == 8 && sizeof(Node) == 16 && sizeof(Term) == 12 &&
              sizeof(Zone) == 24);

struct Header {
  char magic[8];
  uint32_t version;
  uint32_t checksum;
  uint64_t payload_bytes;
};

enum class Tables { kDouble, kSingle };

template <class Archive, class SitesType>
void transfer_sites(Archive& file, SitesType& sites, Tables tables = Tables::kDouble) {
  file.list(sites, kMaxElements, [&](auto& site) {
    file.array(site.element);
    file.value(site.offset);
    file.list(site.bonds, kMaxElements, [&](auto& bond) {
      file.array(bond.knots);
      file.value(bond.degree);
      file.value(bond.columns);
      tables == Tables::kDouble ? file.array(bond.coefficients) : file.singles(bond.coefficients);
      file.array(bond.contributions);
      file.value(bond.switch_start);
      file.value(bond.switch_width);
    });
    file.array(site.nodes);
    file.array(site.terms);
    file.array(site.weights);
    file.list(site.embedding.functions, kMaxOutputs, [&](auto& function) {
      file.value(function.shape);
      file.value(function.weight);
      file.value(function.exponent);
    });
    file.value(site.embedding.switch_kind);
    file.value(site.embedding.switch_start);
    file.value(site.embedding.switch_width);
  });
}

/// The layout of the payload, for reading and for writing.
template <class Archive, class ModelType>
void transfer(Archive& file, ModelType& model, uint32_t version) {
  file.array(model.metadata);
  transfer_sites(file, model.sites);
  if (version == 1) return;
  transfer_sites(file, model.response);
  auto& [limits, committee, posterior] = model.uncertainty;
  file.list(limits, kMaxElements, [&](auto& own) {
    file.array(own.shortest);
    file.array(own.zones);
  });
  transfer_sites(file, committee.sites, Tables::kSingle);
  file.array(committee.force_scales);
  file.value(committee.energy_scale);
  transfer_sites(file, posterior.sites, Tables::kSingle);
  file.array(posterior.root);
  file.value(posterior.noise);
}

struct Writer {
  std::string bytes;

  template <class T>
  void value(const T& item) {
    bytes.append(reinterpret_cast<const char*>(&item), sizeof item);
  }
  template <class Container>
  void array(const Container& items) {
    value(uint64_t(items.size()));
    if (items.empty()) return;
    bytes.append(reinterpret_cast<const char*>(items.data()), items.size() * sizeof items[0]);
  }
  void singles(const std::vector<double>& numbers) {
    array(std::vector<float>(numbers.begin(), numbers.end()));
  }
  template <class T, class Visit>
  void list(const std::vector<T>& items, size_t, Visit visit) {
    value(uint64_t(items.size()));
    for (const T& item : items) visit(item);
  }
};

struct Reader {
  std::string_view rest;

  template <class T>
  void value(T& item) {
    take(&item, sizeof item);
  }
  template <class Container>
  void array(Container& items) {
    constexpr size_t item_bytes = sizeof(typename Container::value_type);
    items.resize(count(rest.size() / item_bytes));
    if (!items.empty()) take(items.data(), items.size() * item_bytes);
  }
  void singles(std::vector<double>& numbers) {
    std::vector<float> stored;
    array(stored);
    numbers.assign(stored.begin(), stored.end());
  }
  template <class T, class Visit>
  void list(std::vector<T>& items, size_t limit, Visit visit) {
    items.resize(count(limit));
    for (T& item : items) visit(item);
  }

 private:
  void take(void* target, size_t size) {
    if (size > rest.size()) throw ModelError("its contents end too early");
    std::memcpy(target, rest.data(), size);
    rest.remove_prefix(size);
  }
  size_t count(size_t limit) {
    uint64_t stated;
    value(stated);
    if (stated > limit) throw ModelError(text("a list of ", stated, " items is too long"));
    return stated;
  }
};

/// Checks the first bytes of a file whose whole size is `file_bytes`.
Header parse_header(std::string_view start, uint64_t file_bytes, const std::string& name) {
  if (file_bytes == 0) throw ModelError(name + ": the file is empty");
  if (start.substr(0, kFileMagic.size()) != kFileMagic.substr(0, start.size())) {
    const char* elements = start.substr(0, 3) == "MTP" ? " --elements ELEMENT..." : "";
    throw ModelError(text(name, ": not a deltace model file. For a PACE or MTP potential, run: ",
                          "deltace convert ", name, " MODEL.dace", elements));
  }
  Header header;
  if (start.size() < sizeof header) throw ModelError(name + ": the file is truncated");
  std::memcpy(&header, start.data(), sizeof header);
  if (header.version > kFormatVersion) {
    throw ModelError(text(name, ": format version ", header.version,
                          " is newer than this deltace, which reads up to version ", kFormatVersion,
                          ". Upgrade deltace."));
  }
  if (header.version == 0) throw ModelError(name + ": the file is corrupt (format version 0)");
  if (file_bytes > kMaxFileBytes) {
    throw ModelError(text(name, ": the file is too large: ", file_bytes, " bytes; the limit is ",
                          kMaxFileBytes));
  }
  const uint64_t present = file_bytes - sizeof header;
  if (present != header.payload_bytes) {
    throw ModelError(text(name, ": the file is ",
                          present < header.payload_bytes ? "truncated" : "corrupt", ": it holds ",
                          present, " bytes of data, and its header states ", header.payload_bytes));
  }
  return header;
}

}  // namespace

uint32_t checksum(std::string_view bytes) {
  // Table k advances a byte by k more, so that eight bytes are taken in one step.
  static const auto tables = [] {
    std::array<std::array<uint32_t, 256>, 8> made{};
    for (uint32_t byte = 0; byte < 256; ++byte) {
      uint32_t crc = byte;
      for (auto& table : made) {
        for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc & 1 ? 0xEDB88320u : 0);
        table[byte] = crc;
      }
    }
    return made;
  }();
  uint32_t crc = ~0u;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    uint64_t word;
    std::memcpy(&word, bytes.data(), 8);
    word ^= crc;
    crc = 0;
    for (int k = 0; k < 8; ++k) crc ^= tables[7 - k][(word >> 8 * k) & 255];
  }
  for (const char byte : bytes) crc = (crc >> 8) ^ tables[0][(crc ^ uint8_t(byte)) & 255];
  return ~crc;
}

std::string serialise(const Model& model) {
  validate(model);
  Writer writer{std::string(sizeof(Header), '\0')};
  transfer(writer, model, kFormatVersion);
  if (writer.bytes.size() > kMaxFileBytes) {
    throw ModelError(
        text("the model needs ", writer.bytes.size(), " bytes; the limit is ", kMaxFileBytes));
  }
  const auto payload = std::string_view(writer.bytes).substr(sizeof(Header));
  Header header{{}, kFormatVersion, checksum(payload), payload.size()};
  kFileMagic.copy(header.magic, sizeof header.magic);
  std::memcpy(writer.bytes.data(), &header, sizeof header);
  return std::move(writer.bytes);
}

Model parse_model(std::string_view bytes, const std::string& name) {
  const Header header = parse_header(bytes, bytes.size(), name);
  Reader reader{bytes.substr(sizeof header)};
  if (checksum(reader.rest) != header.checksum) {
    throw ModelError(name + ": the file is corrupt: its checksum does not match");
  }
  Model model;
  try {
    transfer(reader, model, header.version);
    if (!reader.rest.empty()) throw ModelError("bytes are left over");
    validate(model);
  } catch (const ModelError& error) {
    throw ModelError(name + ": invalid model: " + error.what());
  }
  return model;
}

Model read_model(const std::string& path) {
  const auto failure = [&] { return ModelError(path + ": cannot read: " + std::strerror(errno)); };
  struct stat status;
  if (stat(path.c_str(), &status) != 0) throw failure();
  if (!S_ISREG(status.st_mode)) throw ModelError(path + ": not a regular file");
  const auto close = [](FILE* open) { std::fclose(open); };
  const std::unique_ptr<FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"), close);
  if (!file) throw failure();

  std::string bytes;
  const auto read_up_to = [&](size_t size) {
    const size_t held = bytes.size();
    bytes.resize(size);
    bytes.resize(held + std::fread(&bytes[held], 1, size - held, file.get()));
    if (std::ferror(file.get())) throw failure();
  };
  read_up_to(sizeof(Header));
  read_up_to(sizeof(Header) + parse_header(bytes, status.st_size, path).payload_bytes);
  return parse_model(bytes, path);
}

}  // namespace deltace
