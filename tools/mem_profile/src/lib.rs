//! Reports how well each instruction and source line uses global and shared memory.

#![forbid(unsafe_code)]

mod probed;

use std::collections::BTreeMap;

use gpuinst_core::Family::*;
use gpuinst_core::{
    Access, AccessKind, Cell, Finished, Function, Guard, Instruction, LaunchSums, Output, Plan, Register,
};
use gpuinst_core::{Result, Space, Tool, arg};

use crate::probed::{Probed, SECTOR_BYTES};

gpuinst_core::include_probes!();

const ALWAYS: Guard = Guard { predicate: Register::Predicate(7), negated: false };

/// Sectors per request, the share of fetched bytes that is used, and bank conflicts, by instruction and line.
#[gpuinst_core::tool]
#[derive(Default)]
struct MemProfile {
    global: LaunchSums<probes::Global>,
    shared: LaunchSums<probes::Shared>,
}

impl Tool for MemProfile {
    fn instrument_function(&self, function: &Function, plan: &mut Plan) -> Result<()> {
        for block in function.blocks() {
            let mut probed = Probed::default();
            for at in block.instructions() {
                // Operations on an mbarrier move none of the program's data.
                let accesses =
                    if matches!(at.family(), SYNCS | ARRIVES) { Vec::new() } else { at.accesses() };
                for (index, access) in
                    accesses.iter().enumerate().filter(|(_, it)| it.kind != AccessKind::Cache)
                {
                    match (probed.same_as(at, access), access.space) {
                        (Some(first), Space::Global) => plan.share_sums(&self.global, at, first),
                        (Some(first), _) => plan.share_sums(&self.shared, at, first),
                        (None, _) => self.probe(plan, at, index, access),
                    }
                }
                probed.step_over(at);
            }
        }
        Ok(())
    }

    fn after_launch(&self, launch: &Finished, out: &mut Output) -> Result<()> {
        let (global, shared) = (launch.sums(&self.global), launch.sums(&self.shared));
        let values = ["requests", "sectors", "fetched_bytes", "used_bytes"];
        let ratios = [["sectors/request", "sectors", "requests"], ["used", "used_bytes", "fetched_bytes"]];
        report(launch, out, ["global", "global_lines"], values, &ratios, |at| {
            global
                .of(at)
                .map(|sums| [sums.requests, sums.sectors, SECTOR_BYTES * sums.sectors, sums.used_bytes])
        })?;
        let ratios = [["conflicts/request", "conflicts", "requests"]];
        report(launch, out, ["shared", "shared_lines"], ["requests", "conflicts"], &ratios, |at| {
            shared.of(at).map(|sums| [sums.requests, sums.conflicts])
        })
    }
}

impl MemProfile {
    /// `access` is the one of `at` with this index.
    fn probe(&self, plan: &mut Plan, at: &Instruction, index: usize, access: &Access) {
        let (global, shared) = (self.global.of(at), self.shared.of(at));
        if let Some((registers, form)) = arg::copy(at, index).filter(|_| access.space == Space::Global) {
            return plan.before(at, probes::global_copy(registers, form, global).if_guard());
        }
        let (Some(bytes), Some(_)) = (access.bytes, access.address) else { return };
        let (address, only_if) = (arg::address(index), access.only_if.unwrap_or(ALWAYS));
        let (condition, wanted) = (arg::predicate(only_if.predicate), !only_if.negated);
        let call = match (access.space, at.family()) {
            (Space::Global, _) if access.only_if.is_none() => probes::global_access(address, bytes, global),
            (Space::Global, _) => probes::global_access_if(address, bytes, condition, wanted, global),
            (Space::Generic, _) => probes::generic_access(address, bytes, condition, wanted, global, shared),
            // For each matrix, eight lanes each give the address of a row.
            (Space::Shared, LDSM | STSM) => probes::matrix_access(address, 2 * bytes, shared),
            (Space::Shared, _) if bytes <= 4 => probes::shared_access(address, shared),
            (Space::Shared, family) => probes::wide_shared_access(address, bytes, family == LDS, shared),
            _ => return,
        };
        plan.before(at, if at.guard().is_some() { call.if_guard() } else { call });
    }
}

/// A table of the instructions that made a request, and one of their source lines. An empty one is left out.
fn report<const N: usize>(
    launch: &Finished,
    out: &mut Output,
    names: [&'static str; 2],
    values: [&'static str; N],
    ratios: &[[&'static str; 3]],
    numbers_of: impl Fn(&Instruction) -> Option<[u64; N]>,
) -> Result<()> {
    let row = |keys: Vec<Cell>, numbers: [u64; N]| keys.into_iter().chain(numbers.map(Cell::from)).collect();
    let (mut instructions, mut lines) = (Vec::new(), BTreeMap::new());
    for function in launch.functions() {
        for at in function.instructions() {
            let Some(numbers) = numbers_of(at).filter(|numbers| numbers[0] > 0) else { continue };
            let source = function.source(at)?;
            if let Some(source) = source {
                let sums = lines.entry((&source.file, source.line)).or_insert((source, [0; N]));
                sums.1.iter_mut().zip(numbers).for_each(|(sum, number)| *sum += number);
            }
            let keys = vec![
                if function.is_kernel() { "".into() } else { function.name().to_owned().into() },
                format!("{:#06x}", at.offset()).into(),
                at.opcode().as_str().into(),
                source.map(ToString::to_string).unwrap_or_default().into(),
            ];
            instructions.push(row(keys, numbers));
        }
    }
    let lines =
        lines.into_values().map(|(source, numbers)| row(vec![source.to_string().into()], numbers)).collect();
    let tables: [(&[&str], Vec<Vec<Cell>>); 2] =
        [(&["callee", "offset", "opcode", "source"], instructions), (&["source"], lines)];
    for (name, (keys, rows)) in names.into_iter().zip(tables).filter(|(_, (_, rows))| !rows.is_empty()) {
        out.table(name, keys, &values, rows)?;
        ratios.iter().try_for_each(|&[name, over, under]| out.ratio(name, over, under))?;
    }
    Ok(())
}
