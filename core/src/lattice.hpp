// Cells and their periodic images. Cells hold one vector a row, and vectors multiply from the left.
#pragma once

#include <vector>

#include "deltace/neighbour_list.hpp"

namespace deltace {

inline double dot(const Vector3& a, const Vector3& b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

inline Vector3 operator+(const Vector3& a, const Vector3& b) {
  return {a[0] + b[0], a[1] + b[1], a[2] + b[2]};
}

inline Vector3 operator-(const Vector3& a, const Vector3& b) {
  return {a[0] - b[0], a[1] - b[1], a[2] - b[2]};
}

inline Vector3 operator*(double s, const Vector3& a) { return {s * a[0], s * a[1], s * a[2]}; }

inline Vector3 operator*(const Vector3& v, const Matrix3& m) {
  return v[0] * m[0] + v[1] * m[1] + v[2] * m[2];
}

inline Vector3 position_of(const double* positions, size_t atom) {
  return {positions[3 * atom], positions[3 * atom + 1], positions[3 * atom + 2]};
}

inline constexpr Matrix3 kIdentity{{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};

Matrix3 inverse(const Matrix3& m);

/// The periodic vectors, completed by unit vectors at right angles to them.
/// Throws StructureError if they are not finite or not independent.
Matrix3 complete_cell(const Structure& structure);

/// One image of each atom inside a compact cell, and at least those within `reach` of these.
void find_images(const Structure& structure, const Matrix3& cell, double reach,
                 std::vector<Image>& images);

}  // namespace deltace
