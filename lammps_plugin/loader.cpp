// The file that LAMMPS loads. It needs only LAMMPS' C interface, so it loads in any version, and
// can explain why the styles' library, which needs the C++ classes, does not. It opens that
// library only when a script names a style, so that other runs are never affected.
#include <dlfcn.h>

#include <cstdlib>
#include <string>

#include "entry.hpp"

extern "C" void lammps_error(void* lammps, int kind, const char* text);

namespace {

constexpr int kErrorOnThisRank = 1;

/// The record that LAMMPS' plugin interface takes. Installed headers do not declare it.
struct Registration {
  const char* lammps_version;
  const char* category;
  const char* name;
  const char* description;
  const char* author;
  void* create;
  void* library;
};

/// Found at load time: a relative path loses its meaning when the script changes directory.
std::string locate_pair_library() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&locate_pair_library), &self);
  char* const resolved = realpath(self.dli_fname, nullptr);
  const std::string path = resolved ? resolved : self.dli_fname;
  std::free(resolved);
  return path.substr(0, path.rfind('/') + 1) + "libdeltace_pair.so";
}

const std::string kPairLibrary = locate_pair_library();

template <class... Words>
void* create(const char* entry_name, void* lammps, Words... words) {
  void* const library = dlopen(kPairLibrary.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const entry = library ? dlsym(library, entry_name) : nullptr;
  const char* cause = dlerror();
  if (entry) {
    using Entry = void* (*)(void*, const char**, Words...);
    void* const style = reinterpret_cast<Entry>(entry)(lammps, &cause, words...);
    if (style) return style;
  }
  const std::string message = "The deltace plugin was not built for this LAMMPS (" +
                              std::string(cause) + "). " + deltace::kRemedy;
  lammps_error(lammps, kErrorOnThisRank, message.c_str());
  std::exit(EXIT_FAILURE);  // LAMMPS cannot be handed a null style
}

void* create_pair(void* lammps) { return create("deltace_new_pair", lammps); }

void* create_compute(void* lammps, int count, char** words) {
  return create("deltace_new_compute", lammps, count, words);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] void lammpsplugin_init(void* lammps, void* library,
                                                                 void* register_style) {
  const auto add = [&](const char* category, const char* name, const char* description,
                       auto* create) {
    Registration style{nullptr,
                       category,
                       name,
                       description,
                       "the deltace project",
                       reinterpret_cast<void*>(create),
                       library};
    reinterpret_cast<void (*)(Registration*, void*)>(register_style)(&style, lammps);
  };
  add("pair", "deltace", "pair style deltace", create_pair);
  add("compute", "deltace/response", "compute deltace/response", create_compute);
}
