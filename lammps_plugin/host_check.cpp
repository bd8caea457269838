#include "host_check.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <new>

#include "force.h"
#include "library.h"
#include "neigh_list.h"
#include "pair.h"

namespace deltace {
namespace {

constexpr unsigned char kUnwritten = 0xA5;

/// A Pair as the host constructs it, seen through our headers.
struct Probe final : LAMMPS_NS::Pair {
  using Pair::Pair;
  void compute(int, int) override {}
  void settings(int, char**) override {}
  void coeff(int, char**) override {}
  virtual void past_the_end() {}

  /// A field that is added, dropped or moved shifts those after it off their known first values.
  bool has_defaults(const LAMMPS_NS::LAMMPS* host) const {
    return lmp == host && !setflag && !cutsq && !comm_reverse_off && single_enable == 1 &&
           !single_hessian_enable && restartinfo == 1 && !respa_enable && !one_coeff &&
           !manybody_flag && !no_virial_fdotr_compute && !spinflag && reinitflag == 1 &&
           centroidstressflag == LAMMPS_NS::CENTROID_SAME && ncoultablebits == 12 &&
           ndisptablebits == 12 && !allocated && compute_flag == 1 && mixed_flag == 1 &&
           instance_me == instance_total - 1 && tabinner == std::sqrt(2.0) &&
           tabinner_disp == std::sqrt(2.0) && !maxeatom && !maxcvatom && !copymode;
  }
};

Dl_info describe(const void* address) {
  Dl_info info{};
  dladdr(address, &info);
  return info;
}

/// Relies on the Itanium C++ ABI, which GCC and Clang follow on Linux and macOS.
bool has_same_virtual_functions(const Probe& probe) {
  constexpr int kHeaderSlots = 2;
  const char* const symbol = "_ZTVN9LAMMPS_NS4PairE";
  const auto table = static_cast<void* const*>(dlsym(RTLD_DEFAULT, symbol));
  if (!table) return false;
  void* const* const theirs = table + kHeaderSlots;
  void* const* ours;
  std::memcpy(&ours, static_cast<const void*>(&probe), sizeof ours);
  const auto last = &Probe::past_the_end;
  size_t offset;
  std::memcpy(&offset, &last, sizeof offset);
  const size_t count = offset / sizeof(void*);

  if (describe(theirs + count - 1).dli_saddr != table) return false;
  if (describe(theirs + count).dli_saddr == table) return false;
  // The functions that we inherit from the host's binary were linked by name.
  const void* const this_library = describe(ours).dli_fbase;
  for (size_t slot = 0; slot < count; ++slot) {
    if (ours[slot] != theirs[slot] && describe(ours[slot]).dli_fbase != this_library) return false;
  }
  return true;
}

}  // namespace

const char* pair_mismatch(LAMMPS_NS::LAMMPS* lammps) {
  // With room for a larger class. Volatile, or the compiler drops stores before a constructor.
  alignas(Probe) unsigned char storage[4 * sizeof(Probe)];
  volatile unsigned char* const bytes = storage;
  std::fill(bytes, bytes + sizeof storage, kUnwritten);
  Probe* const probe = new (storage) Probe(lammps);
  const bool fits = std::all_of(bytes + sizeof(Probe), bytes + sizeof storage,
                                [](unsigned char byte) { return byte == kUnwritten; });
  const char* const mismatch = !fits                          ? "its Pair class is larger"
                               : !probe->has_defaults(lammps) ? "its Pair class has other fields"
                               : !has_same_virtual_functions(*probe)
                                   ? "its Pair class has other virtual functions"
                                   : nullptr;
  probe->~Probe();
  return mismatch;
}

bool list_matches(LAMMPS_NS::LAMMPS* lammps, const LAMMPS_NS::NeighList& list) {
  if (lammps_neighlist_num_elements(lammps, list.index) != list.inum) return false;
  if (list.inum == 0) return true;
  int atom, count, *neighbours;
  lammps_neighlist_element_neighbors(lammps, list.index, 0, &atom, &count, &neighbours);
  return atom == list.ilist[0] && count == list.numneigh[atom] &&
         neighbours == list.firstneigh[atom];
}

}  // namespace deltace
