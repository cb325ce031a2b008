// Makes a routine into a function that XLA can call.
#pragma once

#include <atomic>
#include <string>

#include "call.h"

namespace jaxperm {

inline std::atomic<const Backend*> selected{&kScalar};

using Body = void (*)(const Call&);

template <Body kForFloats, Body kForDoubles>
void ByResultType(const Call& call) {
  (call.Result(0, 0).type() == DataType::F32 ? kForFloats : kForDoubles)(call);
}

template <Body kBody>
ffi::Error Handle(ffi::ThreadPool pool, ffi::Span<const int32_t> options,
                  ffi::RemainingArgs operands, ffi::RemainingRets results) {
  try {
    const Threads threads(size_t(pool.num_threads()), [&](std::function<void()> task) {
      pool.Schedule(std::move(task));
    });
    kBody({{*selected.load(), threads}, operands, results, options});
    return ffi::Error::Success();
  } catch (const std::bad_alloc&) {
    return {ffi::ErrorCode::kResourceExhausted,
            "jaxperm is out of memory. Pass fewer samples at a time, as "
            "`jaxperm.distributed` does."};
  } catch (const std::exception& error) {
    return ffi::Error::Internal(std::string("jaxperm: ") + error.what());
  }
}

template <Body kBody>
XLA_FFI_Error* Handler(XLA_FFI_CallFrame* frame) {
  // Never freed, since XLA may still call it while the process exits.
  static const auto* const handler = ffi::Ffi::Bind()
                                         .Ctx<ffi::ThreadPool>()
                                         .Attr<ffi::Span<const int32_t>>("options")
                                         .RemainingArgs()
                                         .RemainingRets()
                                         .To(Handle<kBody>)
                                         .release();
  return handler->Call(frame);
}

}  // namespace jaxperm
