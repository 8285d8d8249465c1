//! A GPU's attributes, and the limits that follow from them.

use serde::{Deserialize, Serialize};

/// A warp's registers, and a block's shared memory, are handed out in these steps.
const REGISTER_STEP: u32 = 256;
const SHARED_STEP: u32 = 128;
/// An SM's registers are split among so many schedulers, and a warp's all come from one.
const SCHEDULERS: u32 = 4;

/// The dense operations that an SM of sm_90 does in a cycle, by unit and precision. They are the rates in NVIDIA's H100
/// white paper, divided by its SMs and its clock.
const HOPPER: [(&str, &str, u64); 10] = [
    ("scalar", "fp64", 128),
    ("scalar", "fp32", 256),
    ("scalar", "fp16", 512),
    ("scalar", "bf16", 512),
    ("tensor", "fp64", 256),
    ("tensor", "tf32", 2048),
    ("tensor", "fp16", 4096),
    ("tensor", "bf16", 4096),
    ("tensor", "fp8", 8192),
    ("tensor", "int8", 8192),
];

/// The same for the other families, from NVIDIA's data sheets for the T4, A100, A40, L40S, B200 and RTX PRO 6000. A
/// GeForce reaches half of a tensor rate where it adds in fp32.
const TURING: [(&str, &str, u64); 5] = [
    ("scalar", "fp64", 4),
    ("scalar", "fp32", 128),
    ("scalar", "fp16", 256),
    ("tensor", "fp16", 1024),
    ("tensor", "int8", 2048),
];
const A100: [(&str, &str, u64); 9] = [
    ("scalar", "fp64", 64),
    ("scalar", "fp32", 128),
    ("scalar", "fp16", 512),
    ("scalar", "bf16", 256),
    ("tensor", "fp64", 128),
    ("tensor", "tf32", 1024),
    ("tensor", "fp16", 2048),
    ("tensor", "bf16", 2048),
    ("tensor", "int8", 4096),
];
/// sm_86 has all but the last.
const RTX: [(&str, &str, u64); 9] = [
    ("scalar", "fp64", 4),
    ("scalar", "fp32", 256),
    ("scalar", "fp16", 256),
    ("scalar", "bf16", 256),
    ("tensor", "tf32", 512),
    ("tensor", "fp16", 1024),
    ("tensor", "bf16", 1024),
    ("tensor", "int8", 2048),
    ("tensor", "fp8", 2048),
];
/// sm_103 has the first five.
const B200: [(&str, &str, u64); 8] = [
    ("scalar", "fp32", 256),
    ("tensor", "tf32", 4096),
    ("tensor", "fp16", 8192),
    ("tensor", "bf16", 8192),
    ("tensor", "fp8", 16384),
    ("scalar", "fp64", 128),
    ("tensor", "fp64", 128),
    ("tensor", "int8", 16384),
];

/// A GPU, as the driver describes it. An attribute that the driver does not give is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Device {
    /// Its number, as CUDA counts them.
    pub ordinal: u32,
    /// Its name.
    pub name: String,
    /// The number in `sm_90`.
    pub architecture: u32,
    /// Its multiprocessors.
    pub sms: u32,
    /// Their highest clock.
    pub clock_khz: u32,
    /// The highest clock of its memory.
    pub memory_clock_khz: u32,
    /// The width of the bus to its memory.
    pub bus_bits: u32,
    /// The most warps that an SM holds.
    pub warps_per_sm: u32,
    /// The most blocks that an SM holds.
    pub blocks_per_sm: u32,
    /// The 32-bit registers of an SM.
    pub registers_per_sm: u32,
    /// The most shared memory that an SM can have.
    pub shared_bytes_per_sm: u32,
    /// The shared memory that each block takes beyond its own.
    pub reserved_shared_bytes: u32,
}

impl Device {
    /// The peak rate of its memory, which transfers twice in a cycle. `None` if the driver does not tell.
    pub fn bytes_per_second(&self) -> Option<u64> {
        let bytes_per_cycle = 2 * u64::from(self.bus_bits) / 8;
        bytes_per_cycle.checked_mul(1000 * u64::from(self.memory_clock_khz)).filter(|&rate| rate > 0)
    }

    /// The dense operations that one SM can do in a cycle, for each unit (`scalar` or `tensor`) and precision (such as
    /// `bf16`).
    pub fn flops_per_cycle(&self) -> &'static [(&'static str, &'static str, u64)] {
        match self.architecture {
            75 => &TURING,
            80 => &A100,
            86 => &RTX[..8],
            89 | 120 | 121 => &RTX,
            90 => &HOPPER,
            100 => &B200,
            103 => &B200[..5],
            _ => &[],
        }
    }

    /// The peak rate of one of those, at the highest clock.
    pub fn flops_per_second(&self, unit: &str, precision: &str) -> Option<u64> {
        let &(.., per_cycle) = self.flops_per_cycle().iter().find(|it| (it.0, it.1) == (unit, precision))?;
        let per_sm = per_cycle * 1000 * u64::from(self.clock_khz);
        per_sm.checked_mul(self.sms.into()).filter(|&rate| rate > 0)
    }

    /// How many blocks of so many `warps` an SM holds at once, given each thread's registers and each block's static and
    /// dynamic shared memory.
    pub fn resident_blocks(&self, warps: u64, registers: u32, shared_bytes: u64) -> u64 {
        let per_warp = (32 * u64::from(registers.max(1))).next_multiple_of(REGISTER_STEP.into());
        let by_registers = u64::from(self.registers_per_sm / SCHEDULERS) / per_warp * u64::from(SCHEDULERS);
        let shared =
            (shared_bytes + u64::from(self.reserved_shared_bytes)).next_multiple_of(SHARED_STEP.into());
        let by_shared = u64::from(self.shared_bytes_per_sm).checked_div(shared).unwrap_or(u64::MAX);
        (by_registers.min(self.warps_per_sm.into()) / warps.max(1))
            .min(by_shared)
            .min(self.blocks_per_sm.into())
    }
}

#[cfg(test)]
impl Device {
    /// An H100 SXM at the clock of the white paper's tensor rates.
    pub(crate) fn h100() -> Self {
        Self {
            ordinal: 0,
            name: "H100".into(),
            architecture: 90,
            sms: 132,
            clock_khz: 1_830_000,
            memory_clock_khz: 2_619_000,
            bus_bits: 5120,
            warps_per_sm: 64,
            blocks_per_sm: 32,
            registers_per_sm: 65_536,
            shared_bytes_per_sm: 228 << 10,
            reserved_shared_bytes: 1024,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Device;

    #[test]
    fn the_peaks_are_those_of_the_data_sheet() {
        let (device, giga) = (Device::h100(), |rate: Option<u64>| rate.map(|it| it / 1_000_000_000));
        assert_eq!(giga(device.bytes_per_second()), Some(3352));
        assert_eq!(giga(device.flops_per_second("tensor", "bf16")), Some(989_429));
        assert_eq!(giga(device.flops_per_second("tensor", "fp32")), None);
        assert_eq!(Device::default().bytes_per_second(), None);
    }

    #[test]
    fn the_scarcest_resource_limits_the_blocks() {
        let blocks =
            |warps, registers, shared_bytes| Device::h100().resident_blocks(warps, registers, shared_bytes);
        assert_eq!([blocks(1, 16, 0), blocks(8, 32, 0), blocks(8, 33, 0)], [32, 8, 6]);
        assert_eq!([blocks(12, 168, 0), blocks(4, 32, 48 << 10), blocks(4, 32, 227 << 10)], [1, 4, 1]);
    }
}
