//! Follows the calls of `malloc` and `free` in device code. heap.cuh has the table of their blocks.

use gpuinst_checks::code;
use gpuinst_core::{Finding, Function, Plan, Records, Register, Result, arg};

use crate::calls::Buffers;
use crate::probes::{self, Fault};

/// The size of `Heap::memory`.
pub const CELLS: usize = (1 << 19) / 2 + (1 << 18) + 1;
/// Kinds of faults, as in memcheck.cu.
const DOUBLE_FREE: u32 = 5;
const LOST_SIZE: u32 = 6;
/// It has a call's first argument, and then its result.
const FIRST: Register = Register::General(4);

pub fn plan(
    function: &Function,
    plan: &mut Plan,
    Buffers { heap, counts, faults, .. }: &Buffers,
) -> Result<()> {
    for (call, name) in function.external_calls()? {
        // No access has this site.
        let (key, first) = ((2 * call.id() as u32) << 3, || arg::pair(FIRST));
        match &name[..] {
            "malloc" | "__nv_aligned_device_malloc" => {
                plan.before(call, probes::before_malloc(heap, counts, first()).if_guard());
                plan.after(call, probes::after_malloc(heap, counts, faults, first(), key).if_guard());
            }
            "free" => plan.before(call, probes::before_free(heap, counts, faults, first(), key).if_guard()),
            _ => {}
        }
    }
    Ok(())
}

/// `None` for a fault of an access.
pub fn explain(records: &Records, block: u32, fault: &Fault) -> Result<Option<Finding>> {
    Ok(match fault.kind {
        DOUBLE_FREE => {
            let (function, call) = code::find(records.functions(), (fault.key >> 4) as usize)?;
            let finding = Finding::error("double free").at(records, &function, call)?;
            let detail =
                format!("the block of the device heap at {:#x} has been freed already", fault.address);
            Some(finding.by(records, block.into(), fault.thread).detail(detail))
        }
        LOST_SIZE => Some(
            Finding::warning("not checked").about("the device heap, since too many threads were in malloc"),
        ),
        _ => None,
    })
}
