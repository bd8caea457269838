#include "buffer.hpp"

#include <cstdlib>
#include <memory>
#include <new>
#include <utility>

namespace deltace {

Buffer::Buffer(Buffer&& other) noexcept
    : block_(std::exchange(other.block_, nullptr)),
      aligned_(std::exchange(other.aligned_, nullptr)),
      bytes_(std::exchange(other.bytes_, 0)) {}

Buffer::~Buffer() { std::free(block_); }

void Buffer::grow(size_t bytes) {
  constexpr size_t kAlignment = 64;
  bytes += bytes / 2;  // so that fluctuations in a run do not allocate again
  size_t space = bytes + kAlignment;
  void* block = std::calloc(space, 1);
  if (!block) throw std::bad_alloc();
  std::free(std::exchange(block_, block));
  aligned_ = std::align(kAlignment, bytes, block, space);
  bytes_ = bytes;
}

}  // namespace deltace
