// Every block of a cluster sends the same kind of message to every block, itself included.
// Asynchronous stores that report to a barrier in the receiver need no memory fence, and the
// fences of a cluster-wide barrier cost more than a whole pass of the search.
#pragma once

#include "common/barriers.cuh"
#include "device/intrinsics.cuh"

namespace vortex_topk {

TOPK_DEVICE void cluster_arrive() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
TOPK_DEVICE void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// By one thread, before the blocks meet.
TOPK_DEVICE void prepare_barrier_pair(uint64_t* barriers) {
  kernels::init_barrier(shared_address(barriers), 1);
  kernels::init_barrier(shared_address(barriers + 1), 1);
  kernels::publish_barriers_to_cluster();
}

TOPK_DEVICE uint32_t address_in_block(const void* local, uint32_t rank) {
  uint32_t address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;"
      : "=r"(address)
      : "r"(shared_address(local)), "r"(rank));
  return address;
}

TOPK_DEVICE void store_in_block(uint32_t rank, uint4* to, uint4 v, uint64_t* barrier) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, "
      "[%5];" ::"r"(address_in_block(to, rank)),
      "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w), "r"(address_in_block(barrier, rank))
      : "memory");
}

TOPK_DEVICE void store_in_block(uint32_t rank, uint64_t* to, uint64_t v, uint64_t* barrier) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b64 [%0], %1, [%2];" ::"r"(
          address_in_block(to, rank)),
      "l"(v), "r"(address_in_block(barrier, rank))
      : "memory");
}

// In each of the first blocks. A branch takes longer than a store, so they go four at a time.
TOPK_DEVICE void store_in_blocks(uint32_t blocks, uint64_t* to, uint64_t v, uint64_t* barrier) {
  uint32_t rank = 0;
#pragma unroll 1
  for (; rank + 4 <= blocks; rank += 4) {
#pragma unroll
    for (uint32_t i = 0; i < 4; ++i) store_in_block(rank + i, to, v, barrier);
  }
#pragma unroll 1
  for (; rank < blocks; ++rank) store_in_block(rank, to, v, barrier);
}

// Stores between blocks are undefined in a cluster of one, so a team of one never trades.
// Rounds alternate between two inboxes. A block can be only one round ahead of another, because it
// needs that block's message to finish a round, so nothing unread is overwritten.
class Exchange {
 public:
  // `inboxes` has room for two rounds of `parts` messages of kClusterMessageBytes.
  TOPK_DEVICE Exchange(uint64_t* barriers, uint4* inboxes, uint32_t part, uint32_t parts)
      : barriers_(barriers), inboxes_(inboxes), part_(part), parts_(parts) {
    if (threadIdx.x == 0) prepare_barrier_pair(barriers);
    cluster_arrive();
  }

  TOPK_DEVICE uint32_t index() const { return part_; }
  TOPK_DEVICE uint32_t size() const { return parts_; }

  // Before the first round, all blocks may agree that only the first few take part.
  TOPK_DEVICE void shrink_to(uint32_t parts) { parts_ = parts; }

  // Returns once every block can receive.
  TOPK_DEVICE void open() { cluster_wait(); }

  // Sends vector_of(0..kVectors), and returns all the blocks' messages in order. The block must
  // pass a barrier of its own before each round.
  template <uint32_t kVectors, class F>
  TOPK_DEVICE const uint4* trade(F vector_of) {
    static_assert(kVectors * sizeof(uint4) <= kClusterMessageBytes);
    uint4* const inbox = inboxes_ + round_ % 2 * parts_ * (kClusterMessageBytes / sizeof(uint4));
    expect(parts_ * kVectors * sizeof(uint4));
    // A thread makes one vector, and sends it to its share of the blocks.
    const uint32_t senders = greater(blockDim.x / kVectors, 1u), first = threadIdx.x / kVectors;
    if (first < min(senders, parts_)) {
#pragma unroll 1
      for (uint32_t v = threadIdx.x % kVectors; v < kVectors; v += blockDim.x) {
        const uint4 vector = vector_of(v);
#pragma unroll 1
        for (uint32_t to = first; to < parts_; to += senders) {
          store_in_block(to, inbox + part_ * kVectors + v, vector, barrier());
        }
      }
    }
    receive();
    return inbox;
  }

  // The last round may instead be made of these three steps, with any number of words from each.
  TOPK_DEVICE void expect(uint32_t bytes) {
    if (threadIdx.x == 0) kernels::arrive_expecting(shared_address(barrier()), bytes);
  }

  TOPK_DEVICE void send_to_all(uint64_t* to, uint64_t word) {
    store_in_blocks(parts_, to, word, barrier());
  }

  TOPK_DEVICE void receive() {
    kernels::wait_barrier(shared_address(barrier()), round_ / 2 % 2);
    ++round_;
  }

  // No block leaves the cluster while another may still be sending.
  TOPK_DEVICE void close() { cluster_arrive(); }
  TOPK_DEVICE void wait_until_all_closed() { cluster_wait(); }

 private:
  TOPK_DEVICE uint64_t* barrier() const { return barriers_ + round_ % 2; }

  uint64_t* barriers_;
  uint4* inboxes_;
  uint32_t part_;
  uint32_t parts_;
  uint32_t round_ = 0;
};

}  // namespace vortex_topk
