// Tests the C++ core, on every instruction set that can run here.
#include <cstdlib>

#include "harness.h"

namespace jaxperm {
namespace {

void TestTheCheckAtFirstUse() {
  OnEveryMachine([](Machine machine) {
    Check(AgreesWithScalar(machine.backend), "check at first use", machine, 0);
  });
  const auto refused = [](Backend faulty) {
    Check(!AgreesWithScalar(faulty), "faulty kernel", {faulty, Threads()}, 0);
  };
  Backend faulty = kScalar;
  faulty.split_total = [](void* values, size_t bytes, size_t n, int bits,
                          void* scratch) {
    return kScalar.split_total(values, bytes, n, bits - int(bytes == 4), scratch);
  };
  refused(faulty);
  faulty = kScalar;
  faulty.joint_ties = [](const void*, const void*, size_t, size_t) {
    return uint64_t{0};
  };
  refused(faulty);
  faulty = kScalar;
  faulty.compare_all = [](PairBits, size_t, PairBits, size_t, bool, int32_t*,
                          int32_t*) {};
  refused(faulty);
  faulty = kScalar;
  faulty.smooth_floats.changes = kScalar.smooth_floats.signs;
  refused(faulty);
}

}  // namespace
}  // namespace jaxperm

void* operator new(size_t bytes, std::align_val_t alignment) {
  void* data = nullptr;
  const bool fails = jaxperm::allocations_left > 0 && --jaxperm::allocations_left == 0;
  if (fails || posix_memalign(&data, size_t(alignment), bytes) != 0)
    throw std::bad_alloc();
  return data;
}

void operator delete(void* data, std::align_val_t /*alignment*/) noexcept {
  std::free(data);
}

int main() {
  jaxperm::TestSorting();
  jaxperm::TestCounting();
  jaxperm::TestSharedItems();
  jaxperm::TestSums();
  jaxperm::TestOrdering();
  jaxperm::TestVotes();
  jaxperm::TestSmoothing();
  jaxperm::TestTheCheckAtFirstUse();
  jaxperm::OnEveryMachine([](jaxperm::Machine machine) {
    std::printf("Tested: %s (threads: %zu)\n", machine.backend.name,
                machine.threads.size());
  });
  std::printf("%d passed, %d failed\n", jaxperm::passed, jaxperm::failed);
  return jaxperm::failed == 0 ? 0 : 1;
}
