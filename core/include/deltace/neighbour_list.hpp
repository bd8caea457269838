// A Verlet list for front ends that have none of their own.
#pragma once

#include <array>
#include <vector>

#include "deltace/evaluator.hpp"

namespace deltace {

inline constexpr int kMaxNeighbours = 50000;
inline constexpr double kMaxCoordinate = 1e8;

/// A borrowed view of a structure. Positions need not lie in the cell.
struct Structure {
  int count = 0;
  const double* positions = nullptr;  ///< [count][3]
  const int* sites = nullptr;         ///< [count]: each atom's index among the model's sites.
  Matrix3 cell{};                     ///< One vector a row; read only where periodic.
  std::array<bool, 3> periodic{};
};

struct Image {
  int owner;
  bool is_centre;  ///< True for exactly one image of each atom.
  Vector3 shift;   ///< From the owner, in whole vectors of the cell.
};

/// The atoms of a structure and their periodic images, sorted in space, with full neighbour lists.
class NeighbourList {
 public:
  NeighbourList(double cutoff, double skin);

  /// Follows the structure, and rebuilds the list only if motion or strain has used up the skin.
  /// The view lasts until the next call. Throws StructureError, or AtomError with an index into
  /// the structure.
  Atoms update(const Structure& structure);

  /// For each atom of the view, the atom of the structure that it is, or is an image of.
  const std::vector<int>& owners() const { return owners_; }
  long builds() const { return builds_; }

 private:
  bool is_valid_for(const Structure& structure, const Matrix3& cell) const;
  void build(const Structure& structure, const Matrix3& cell);
  void place(const Structure& structure, const Matrix3& cell);

  double cutoff_, skin_;
  long builds_ = 0;

  bool built_ = false;
  std::array<bool, 3> built_periodic_{};
  Matrix3 built_inverse_{};
  std::vector<double> built_positions_;

  std::vector<int> owners_, sites_, centres_, counts_, entries_, identity_;
  std::vector<Vector3> shifts_;  ///< Whole cell vectors from the owner.
  std::vector<Vector3> positions_;
  std::vector<const int*> lists_;

  // Scratch space of a build, kept so that rebuilding does not allocate.
  std::vector<Image> images_;
  std::vector<int> bins_, starts_, nearby_, found_;
  std::vector<char> is_centre_;
};

}  // namespace deltace
