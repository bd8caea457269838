#include "host_check.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <new>

#include "comm.h"
#include "compute.h"
#include "force.h"
#include "library.h"
#include "neigh_list.h"
#include "pair.h"

namespace deltace {
namespace {

constexpr unsigned char kUnwritten = 0xA5;

/// A Pair as the host constructs it, seen through our headers.
struct PairProbe final : LAMMPS_NS::Pair {
  static constexpr char kTable[] = "_ZTVN9LAMMPS_NS4PairE";
  static constexpr const char* kMismatches[] = {"its Pair class is larger",
                                                "its Pair class has other fields",
                                                "its Pair class has other virtual functions"};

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

struct ComputeProbe final : LAMMPS_NS::Compute {
  static constexpr char kTable[] = "_ZTVN9LAMMPS_NS7ComputeE";
  static constexpr const char* kMismatches[] = {"its Compute class is larger",
                                                "its Compute class has other fields",
                                                "its Compute class has other virtual functions"};

  using Compute::Compute;
  void init() override {}
  virtual void past_the_end() {}

  bool has_defaults(const LAMMPS_NS::LAMMPS* host) const {
    return lmp == host && igroup == 0 && groupbit == 1 && !vector && !array_atom && !array_local &&
           !scalar_flag && !vector_flag && !array_flag && !size_vector_variable && !peratom_flag &&
           !local_flag && !extlist && !timeflag && !tlist && invoked_scalar == -1 &&
           invoked_vector == -1 && invoked_peratom == -1 && invoked_local == -1 &&
           dynamic_group_allow == 1 && !copymode && instance_me == instance_total - 1 && !vbiasall;
  }
};

Dl_info describe(const void* address) {
  Dl_info info{};
  dladdr(address, &info);
  return info;
}

/// This and the next rely on the Itanium C++ ABI, which GCC and Clang follow on Linux and macOS.
void* const* table_of(const void* object) {
  void* const* table;
  std::memcpy(&table, object, sizeof table);
  return table;
}

template <class Function>
size_t slot_of(Function virtual_function) {
  size_t offset;
  std::memcpy(&offset, &virtual_function, sizeof offset);
  return offset / sizeof(void*);
}

/// Picks an overload, whose further parameters differ between releases.
template <class... Rest>
size_t slot_for_pair(void (LAMMPS_NS::Comm::*function)(LAMMPS_NS::Pair*, Rest...)) {
  return slot_of(function);
}

template <class Probe>
bool has_same_virtual_functions(const Probe& probe) {
  constexpr int kHeaderSlots = 2;
  const auto table = static_cast<void* const*>(dlsym(RTLD_DEFAULT, Probe::kTable));
  if (!table) return false;
  void* const* const theirs = table + kHeaderSlots;
  void* const* const ours = table_of(&probe);
  const size_t count = slot_of(&Probe::past_the_end);

  if (describe(theirs + count - 1).dli_saddr != table) return false;
  if (describe(theirs + count).dli_saddr == table) return false;
  // The functions that we inherit from the host's binary were linked by name.
  const void* const this_library = describe(ours).dli_fbase;
  for (size_t slot = 0; slot < count; ++slot) {
    if (ours[slot] != theirs[slot] && describe(ours[slot]).dli_fbase != this_library) return false;
  }
  return true;
}

template <class Probe, class... Words>
const char* mismatch_of(LAMMPS_NS::LAMMPS* lammps, Words... words) {
  // With room for a larger class. Volatile, or the compiler drops stores before a constructor.
  alignas(Probe) unsigned char storage[4 * sizeof(Probe)];
  volatile unsigned char* const bytes = storage;
  std::fill(bytes, bytes + sizeof storage, kUnwritten);
  Probe* const probe = new (storage) Probe(lammps, words...);
  const bool fits = std::all_of(bytes + sizeof(Probe), bytes + sizeof storage,
                                [](unsigned char byte) { return byte == kUnwritten; });
  const char* const mismatch = !fits                                 ? Probe::kMismatches[0]
                               : !probe->has_defaults(lammps)        ? Probe::kMismatches[1]
                               : !has_same_virtual_functions(*probe) ? Probe::kMismatches[2]
                                                                     : nullptr;
  probe->~Probe();
  return mismatch;
}

}  // namespace

const char* pair_mismatch(LAMMPS_NS::LAMMPS* lammps) { return mismatch_of<PairProbe>(lammps); }

const char* compute_mismatch(LAMMPS_NS::LAMMPS* lammps) {
  char name[] = "deltace", group[] = "all";
  char* words[] = {name, group, name};
  return mismatch_of<ComputeProbe>(lammps, 3, words);
}

bool comm_matches(const LAMMPS_NS::Comm& comm) {
  const size_t slot = slot_for_pair(&LAMMPS_NS::Comm::reverse_comm);
  const char* const name = describe(table_of(&comm)[slot]).dli_sname;
  return name && std::strstr(name, "12reverse_commEPNS_4PairE");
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
