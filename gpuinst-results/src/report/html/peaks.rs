//! The limits of a GPU, with what they are worked out from.

use serde::Serialize;

use crate::Device;

#[derive(Serialize)]
pub struct Peaks<'a> {
    device: &'a Device,
    bytes_per_second: Option<u64>,
    flops: Vec<Peak>,
}

#[derive(Serialize)]
struct Peak {
    /// As in `tensor bf16`.
    name: String,
    per_cycle: u64,
    per_second: u64,
}

impl<'a> Peaks<'a> {
    pub fn of(device: &'a Device) -> Self {
        let peak = |&(unit, precision, per_cycle): &(&str, &str, u64)| {
            let per_second = device.flops_per_second(unit, precision)?;
            Some(Peak { name: format!("{unit} {precision}"), per_cycle, per_second })
        };
        let flops = device.flops_per_cycle().iter().filter_map(peak).collect();
        Self { device, bytes_per_second: device.bytes_per_second(), flops }
    }
}
