// Writes a probe's result to the program's registers, through NVBit.
#pragma once

#include <nvbit_reg_rw.h>

#include <nvbit_call.cuh>

namespace gpuinst::detail {

class Result {
 public:
  __device__ __forceinline__ explicit Result(uint64_t description)
      : number_(uint8_t(description >> GPUINST_DESCRIPTION_RESULT_AT)),
        is_uniform_(description >> GPUINST_DESCRIPTION_UNIFORM_AT & 1) {}

  __device__ __forceinline__ void flag(uint32_t value) const {
    uint32_t kept = ~(1u << number_), set = uint32_t(value != 0) << number_;
    if (is_uniform_) {
      // NVBit 1.7.7.1 also overwrites the program's R5 here.
      int32_t bystander = nvbit_read_reg(5);
      nvbit_write_upred_reg((nvbit_read_upred_reg() & kept) | set);
      nvbit_write_reg(5, bystander);
    } else {
      nvbit_write_pred_reg((nvbit_read_pred_reg() & kept) | set);
    }
  }

  __device__ __forceinline__ void narrow(uint32_t value) const { write(number_, value); }

  __device__ __forceinline__ void wide(uint64_t value) const {
    write(number_, value);
    write(number_ + 1, value >> 32);
  }

 private:
  __device__ __forceinline__ void write(uint32_t number, uint32_t value) const {
    is_uniform_ ? nvbit_write_ureg(number, value) : nvbit_write_reg(number, value);
  }

  uint32_t number_;
  bool is_uniform_;
};

}  // namespace gpuinst::detail
