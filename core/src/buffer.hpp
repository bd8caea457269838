#pragma once

#include <cstddef>

namespace deltace {

/// Memory aligned for any vector type. It starts as zeros, and large pages that are never written
/// take no physical memory.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept;
  ~Buffer();

  /// Room for `count` items. Growing drops the contents.
  template <class T>
  T* reserve(size_t count) {
    if (count * sizeof(T) > bytes_) grow(count * sizeof(T));
    return data<T>();
  }
  template <class T>
  T* data() const {
    return static_cast<T*>(aligned_);
  }
  size_t bytes() const { return bytes_; }

 private:
  void grow(size_t bytes);

  void* block_ = nullptr;
  void* aligned_ = nullptr;
  size_t bytes_ = 0;
};

}  // namespace deltace
