// The running LAMMPS, through its C interface and out-of-line functions.
#pragma once

#include <cstdint>
#include <cstdio>
#include <string>

#include "deltace/error.hpp"
#include "error.h"
#include "library.h"

namespace deltace {

inline constexpr int kGroupAll = 1;  ///< Its bit in an atom's mask.

/// Made from a style's own members, which LAMMPS has filled in.
struct Host {
  const char* command;  ///< What messages start with.
  LAMMPS_NS::LAMMPS* lammps;
  LAMMPS_NS::Error* error;
  FILE *&screen, *&logfile;

  int setting(const char* name) const { return lammps_extract_setting(lammps, name); }

  template <class T>
  T* global(const char* name) const {
    return static_cast<T*>(lammps_extract_global(lammps, name));
  }

  template <class T>
  T* per_atom(const char* name) const {
    return static_cast<T*>(lammps_extract_atom(lammps, name));
  }

  /// An entry of an array of integers whose width in bytes depends on the build of LAMMPS.
  static int64_t integer(const void* values, int width, int atom) {
    return width == sizeof(int64_t) ? static_cast<const int64_t*>(values)[atom]
                                    : static_cast<const int32_t*>(values)[atom];
  }

  int64_t step() const { return *global<int64_t>("ntimestep"); }

  /// fix ipi defines this compute.
  bool serves_ipi() const { return lammps_has_id(lammps, "compute", "IPI_PRESS"); }

  /// For faults that all ranks meet together, such as those of the script.
  [[noreturn]] void fail_everywhere(const std::string& cause) const {
    error->all(FLERR, command + (": " + cause));
  }

  /// For faults that this rank may be alone to meet. Ends the whole job.
  [[noreturn]] void fail_here(const std::string& cause) const {
    const std::string message = command + (": " + cause);
    if (!screen && !logfile) std::fprintf(stderr, "ERROR: %s\n", message.c_str());
    error->one(FLERR, message);
  }

  [[noreturn]] void fail_here(const AtomError& failure) const { fail_here(in_words(failure)); }

  /// From any rank.
  void warn(const std::string& cause) const {
    const std::string message = command + (": " + cause);
    if (!screen && !logfile) std::fprintf(stderr, "WARNING: %s\n", message.c_str());
    error->warning(FLERR, message);
  }

  std::string in_words(const AtomError& failure) const {
    const auto id = [&](int atom) {
      return std::to_string(integer(per_atom<void>("id"), setting("tagint"), atom));
    };
    const std::string atoms = failure.neighbour < 0
                                  ? "ID " + id(failure.atom)
                                  : "IDs " + id(failure.atom) + " and " + id(failure.neighbour);
    return "at step " + std::to_string(step()) + ", atom " + atoms + " " + failure.what();
  }
};

}  // namespace deltace
