//! Times every launch, copy and memset, and counts the FLOPs and the bytes of each distinct launch.

#![forbid(unsafe_code)]

mod sketch;

use gpuinst_core::Family::{ARRIVES, LDL, STL, SYNCS};
use gpuinst_core::arg::{self, Wide, Word};
use gpuinst_core::{
    Access, AccessKind, CopySide, Counting, Finished, Function, Init, Instruction, LaunchBuffer, LaunchSums,
};
use gpuinst_core::{Output, Plan, Result, Space, Tool, ToolOption, TypedOption, Unit};

gpuinst_core::include_probes!();

const COUNTS: TypedOption<bool> =
    TypedOption::new("counts", "on", "Whether to count FLOPs and bytes, for which some launches run twice");
const WARPS: Counting = Counting { unit: Unit::Warps, exclude_predicated_off: false };
const SECTOR_BYTES: u64 = 32;

/// The time of each unchanged launch, copy and memset, with each launch's FLOPs and bytes.
#[gpuinst_core::tool]
#[derive(Default)]
struct Profile {
    flops: flop_count::Flops,
    asked: LaunchSums<u64>,
    footprint: LaunchBuffer<probes::Footprint>,
}

impl Tool for Profile {
    fn options(&self) -> &'static [ToolOption] {
        &[COUNTS.option]
    }

    fn at_init(&mut self, init: &mut Init) -> Result<()> {
        if init.get(COUNTS)? {
            init.time_and_count_launches()
        } else {
            init.time_launches()
        }
        Ok(())
    }

    fn instrument_function(&self, function: &Function, plan: &mut Plan) -> Result<()> {
        self.flops.count(function, plan)?;
        // This tells the runtime which arguments a launch has read.
        function.blocks().for_each(|block| plan.count_block(block));
        for at in function.instructions() {
            match at.family() {
                LDL | STL => plan.count_as(at, WARPS),
                // Operations on an mbarrier move none of the program's data.
                SYNCS | ARRIVES => {}
                _ => at.accesses().iter().enumerate().for_each(|(index, it)| self.probe(plan, at, index, it)),
            }
        }
        Ok(())
    }

    fn after_launch(&self, launch: &Finished, out: &mut Output) -> Result<()> {
        self.flops.report(launch, out)?;
        let local = launch.counts_as(WARPS).iter().filter(|(at, _)| matches!(at.family(), LDL | STL));
        let (bytes, spills) =
            (launch.sums(&self.asked).at(0).unwrap_or(0), local.map(|it| it.1).sum::<u64>());
        out.table("requests", &[], &["bytes", "spills"], [vec![bytes.into(), spills.into()]])?;
        let footprint = launch.buffer(&self.footprint);
        let words = footprint
            .iter()
            .flat_map(|it| it.parameters.iter().zip((0..).step_by(32)))
            .filter(|it| *it.0 != 0);
        out.indexed_parameters(words.flat_map(|(word, first)| {
            (0..32).filter(move |bit| word >> bit & 1 == 1).map(move |bit| first + bit)
        }));
        let sectors = footprint.first().map_or([0; 3], |it| {
            let either =
                Vec::from_iter(it.read.iter().zip(&it.written).map(|(read, written)| read | written));
            [&it.read[..], &it.written, &either].map(sketch::estimate)
        });
        let row = sectors.map(|sectors| (SECTOR_BYTES * sectors).into()).into();
        out.table("distinct", &[], &["read_bytes", "written_bytes", "touched_bytes"], [row])
    }
}

/// The map and the offsets of an im2col copy.
fn im2col(at: &Instruction) -> Option<(Wide, Word)> {
    let copy = at.bulk_copy()?;
    let &CopySide::Tensor { map, is_im2col: true, .. } = copy.sides.last()? else { return None };
    Some((arg::pair(map), copy.offsets.map_or(0.into(), arg::register)))
}

impl Profile {
    /// `access` is the one of `at` with this index.
    fn probe(&self, plan: &mut Plan, at: &Instruction, index: usize, access: &Access) {
        let sides: u32 = match access.kind {
            AccessKind::Load => 1,
            AccessKind::Store => 2,
            AccessKind::Atomic => 3,
            _ => return,
        };
        let (asked, footprint) = (self.asked.at(0), &self.footprint);
        let (address, takes_part) = (arg::address(index), arg::takes_part(index));
        let is_indexed = access.address.is_some_and(|it| !it.registers().is_empty());
        let call = match (access.space, arg::copy(at, index), access.address.and(access.bytes)) {
            (Space::Global, Some((registers, form)), _) => match im2col(at) {
                Some((map, offsets)) => {
                    probes::global_pixels(registers, form, map, offsets, sides, asked, footprint)
                }
                None => probes::global_copy(registers, form, sides, asked, footprint),
            },
            (Space::Global, _, Some(bytes)) => {
                probes::global_access(address, bytes, takes_part, sides, asked, footprint)
            }
            (Space::Generic, _, Some(bytes)) => {
                probes::generic_access(address, bytes, takes_part, sides, asked, footprint)
            }
            (Space::Constant, _, Some(bytes)) if is_indexed && at.constant_bank() == Some(0) => {
                probes::parameter_access(address, bytes, footprint)
            }
            _ => return,
        };
        plan.before(at, call.if_guard());
    }
}
