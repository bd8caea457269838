// The boundary between portable code and the code that is built once for each instruction set.
#pragma once

#include <string>

#include "buffer.hpp"
#include "deltace/evaluator.hpp"
#include "plan.hpp"

namespace deltace {

inline constexpr int kMaxLanes = 8;

/// Atoms in a page of a thread's private sums, as a power of two.
inline constexpr int kPageShift = 8;

/// One thread's scratch memory.
struct Workspace {
  Buffer lists, slots, radials, harmonics, values, gradients, tangents, features;

  size_t memory_usage() const;
};

/// Up to one vector of atoms of the same element.
struct Batch {
  int count;
  int atoms[kMaxLanes];
  bool has_ignored_types;  ///< Whether any type of Atoms has no site.
};

/// Where one thread adds its results.
struct Tally {
  PerAtom out;
  Totals totals;
  /// Optional: set to 1 for each page of `out` that is written, the energies aside.
  unsigned char* touched;
};

struct DesignRows {
  double* rows;
  size_t width;
  const int* owners;
  DesignOptions options;
};

/// A site's Hessian takes memory as the square of its bonds: a gigabyte for a batch with this many.
inline constexpr int kMaxHessianBonds = 2000;

/// The Hessian of each site of a batch by its members, which are its neighbours and then itself.
/// Where a site has fewer neighbours than another, it stands in for them with blocks of zeros.
struct SiteHessians {
  int member_count;
  size_t stride;
  Buffer members;  ///< int32_t [site][member_count]
  Buffer blocks;   ///< double [site][stride]: the 3 × 3 blocks up to the diagonal, row by row.

  static constexpr size_t row_start(size_t member) { return member * (member + 1) / 2; }
};

struct HessianPlan;
struct DescriptorPlan;
struct DescriptorRows;

struct KernelSet {
  const char* name;
  int lanes;
  void (*evaluate)(const SitePlan&, const Atoms&, const Batch&, Workspace&, Tally&);
  void (*respond)(const SitePlan&, const Atoms&, const Batch&, Workspace&, Response*);
  void (*design)(const SitePlan&, const Atoms&, const Batch&, Workspace&, const DesignRows&);
  void (*hessian)(const SitePlan&, const HessianPlan&, const Atoms&, const Batch&, Workspace&,
                  SiteHessians&);
  void (*describe)(const DescriptorPlan&, const Atoms&, const Batch&, Workspace&,
                   const DescriptorRows&);
  /// As `evaluate`, for a committee.
  void (*poll)(const SitePlan&, const Atoms&, const Batch&, Workspace&, Tally&);
};

/// Follows Options::instruction_set. Throws Error if this CPU cannot run the one named.
const KernelSet& select_kernels(std::string name);

// Out of line, so that the kernels instantiate no library code for an instruction set of their own.
[[noreturn]] void throw_bad_distance(int atom, int neighbour, double distance, double closest);
[[noreturn]] void throw_not_finite(int atom);
[[noreturn]] void throw_too_many_bonds(int atom);

}  // namespace deltace
