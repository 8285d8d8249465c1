//! Chooses the probes for each access.

use std::collections::BTreeMap;

use gpuinst_checks::{BlockStates, StridedLoads, code, strided_loads};
use gpuinst_core::arg::{self, Word};
use gpuinst_core::{
    Access, AccessKind, BulkCopy, Call, Channel, ContextBuffer, CopySide, Family, Function, Instruction,
    LaunchBuffer, Plan, Result, Space,
};

use crate::probes;
use crate::uses::{Trust, Uses};

/// What the probes of every kernel get.
#[derive(Default)]
pub struct Buffers {
    pub pages: ContextBuffer<u64>,
    pub states: BlockStates,
    pub counts: LaunchBuffer<probes::Count>,
    pub gaps: LaunchBuffer<probes::Gaps>,
    pub reads: Channel<probes::Read>,
}

/// One access of an instruction.
struct Site<'a> {
    at: &'a Instruction,
    index: usize,
    access: Access,
    /// Its width, and the lanes that give an address.
    shape: (u32, u32),
    /// A bit for each byte that must have been written.
    needed: u32,
    has_source: bool,
}

/// A bit for each of so many bytes.
fn bytes(count: u32) -> u32 {
    u32::MAX >> (32 - count)
}

fn sites<'a>(function: &Function<'a>) -> Result<Vec<Site<'a>>> {
    let (uses, mut sites) = (Uses::new(function.instructions()), Vec::new());
    for (number, at) in function.instructions().iter().enumerate() {
        let is_init = at.opcode().has_modifier("EXCH");
        if code::is_marker(at) || at.family() == Family::ARRIVES || at.family() == Family::SYNCS && !is_init {
            continue;
        }
        for (index, access) in at.accesses().into_iter().enumerate() {
            let is_followed = matches!(access.space, Space::Global | Space::Shared | Space::Generic);
            let shape =
                if at.bulk_copy().is_some() { Some((1, 32)) } else { code::width_and_lanes(at, &access) };
            let Some(shape) = shape.filter(|_| is_followed && access.kind != AccessKind::Cache) else {
                continue;
            };
            let has_source = function.source(at)?.is_some();
            let needed = match access.kind {
                AccessKind::Store => 0,
                AccessKind::Atomic if is_init || at.bulk_copy().is_some() => 0,
                // The compiler may load from shared memory ahead of the condition.
                AccessKind::Load if !at.writes().is_empty() => {
                    let trust = match (has_source, access.space == Space::Shared) {
                        (false, true) => Trust::MasksAndBranches,
                        (true, true) if at.family() != Family::LDSM => Trust::Masks,
                        (false, false) => Trust::Masks,
                        _ => Trust::Nothing,
                    };
                    let used = uses.of(number, trust);
                    let word =
                        |(index, register)| if used.contains(register) { 15_u32 << (4 * index) } else { 0 };
                    match at
                        .writes()
                        .iter()
                        .filter(|it| !it.is_predicate())
                        .enumerate()
                        .map(word)
                        .sum::<u32>()
                    {
                        words if words != 0 && at.family() == Family::LDSM => bytes(16),
                        words => words & bytes(shape.0),
                    }
                }
                _ => bytes(shape.0),
            };
            sites.push(Site { at, index, access, shape, needed, has_source });
        }
    }
    Ok(sites)
}

/// The calls before one instruction, and the tests that let a warp skip them.
#[derive(Default)]
struct Calls {
    /// These must be made whatever the tests say.
    has_writes: bool,
    all: Vec<Call>,
    tests: Vec<Call<bool>>,
}

/// Gives what it leaves out.
pub fn plan(kernel: &Function, buffers: &Buffers, plan: &mut Plan) -> Result<Vec<&'static str>> {
    let sites = kernel.kernel_functions().map(|function| sites(&function)).collect::<Result<Vec<_>>>()?;
    let sites = Vec::from_iter(sites.into_iter().flatten());
    let reads_shared =
        |it: &Site| it.needed != 0 && it.access.space != Space::Global && it.at.bulk_copy().is_none();
    let may_have_shared =
        kernel.shared_bytes() > 0 || sites.iter().any(|it| it.access.space == Space::Shared);
    // A library multiplies whole tiles, and then ignores the rows and columns that came from their padding.
    let multiplies =
        || kernel.kernel_functions().flat_map(|it| it.instructions()).any(|it| it.family().is_mma());
    let is_exempt = sites.iter().all(|it| !it.has_source) && multiplies();
    let uses_shared = may_have_shared && sites.iter().any(reads_shared);
    let has_shared = uses_shared && !is_exempt;
    let is_im2col = |it: &Site| it.access.kind == AccessKind::Load && it.at.opcode().has_modifier("IM2COL");
    let left_out = [
        (uses_shared && is_exempt, "the shared memory of matrix products without source lines"),
        (
            sites.iter().any(|it| it.access.space == Space::Global && is_im2col(it)),
            "the reads of im2col copies",
        ),
    ];
    if has_shared {
        let (Buffers { states, gaps, .. }, (start, static_bytes)) = (buffers, code::own_shared(kernel)?);
        plan.at_entry(
            kernel,
            probes::enter(&states.pool, &states.arenas, &states.blocks, gaps, start, static_bytes),
        );
        plan.at_exit(kernel, probes::leave(&states.pool, &states.blocks, static_bytes));
    }
    let mut by_id =
        BTreeMap::from_iter(sites.chunk_by(|a, b| a.at.id() == b.at.id()).map(|it| (it[0].at.id(), it)));
    for block in kernel.kernel_functions().flat_map(|it| it.blocks()).filter(|_| has_shared) {
        for loads in strided_loads(block.instructions(), |at| Some(by_id.get(&at.id())?[0].needed)) {
            let sites = Vec::from_iter(loads.loads.iter().filter_map(|at| by_id.remove(&at.id())?.first()));
            plan_strided(&loads, &sites, buffers, plan);
        }
    }
    for sites in by_id.into_values() {
        let (at, mut calls) = (sites[0].at, Calls::default());
        for site in sites.iter().filter(|it| has_shared || it.access.space != Space::Shared) {
            match at.bulk_copy() {
                Some(copy) => site.copy(buffers, &copy, &mut calls)?,
                None => site.access(buffers, has_shared, &mut calls),
            }
        }
        calls.all.into_iter().for_each(|call| plan.before(at, call));
        plan.shortcut_by(at, if calls.has_writes { &[] } else { &calls.tests });
    }
    Ok(left_out.into_iter().filter(|it| it.0).map(|it| it.1).collect())
}

/// One test serves all of `loads`. Each keeps its own check, so that a finding names it.
fn plan_strided(loads: &StridedLoads, sites: &[&Site], buffers: &Buffers, plan: &mut Plan) {
    let (Buffers { states, counts, reads, .. }, needed) = (buffers, sites[0].needed);
    if needed == 0 {
        return;
    }
    let (at, blocks, address) = (loads.leader(), &states.blocks, || arg::address(0));
    for (index, site) in sites.iter().enumerate() {
        let check =
            probes::read_shared(blocks, counts, reads, address(), loads.distance(index), needed, site.form());
        plan.before(at, check.if_takes_part(0));
    }
    let (from, count) = (loads.distance(0), sites.len() as u32);
    let test =
        probes::is_strided_written(blocks, address(), arg::takes_part(0), needed, from, loads.stride, count);
    plan.shortcut_by(at, &[test]);
}

impl Site<'_> {
    /// `Form` of initcheck.cu.
    fn form(&self) -> u32 {
        let fills_zeros = self.access.space == Space::Global && self.at.opcode().has_modifier("ZFILL");
        (self.at.id() as u32) << 7
            | code::flags(&[fills_zeros, self.has_source]) << 5
            | code::packed(self.shape)
    }

    fn access(&self, buffers: &Buffers, has_shared: bool, calls: &mut Calls) {
        let (Buffers { pages, states, counts, reads, .. }, &Self { index, needed, .. }) = (buffers, self);
        let (blocks, address, takes_part, form) =
            (&states.blocks, || arg::address(index), arg::takes_part(index), self.form());
        if needed != 0 {
            let (check, test) = match self.access.space {
                Space::Global => (
                    probes::read_global(pages, counts, reads, address(), needed, form),
                    probes::is_global_written(pages, address(), takes_part, needed),
                ),
                Space::Shared => (
                    probes::read_shared(blocks, counts, reads, address(), 0, needed, form),
                    probes::is_shared_written(blocks, address(), takes_part, needed),
                ),
                _ => (
                    probes::read_generic(
                        pages,
                        blocks,
                        counts,
                        reads,
                        address(),
                        needed,
                        u32::from(has_shared) << 31 | form,
                    ),
                    probes::is_generic_written(pages, blocks, has_shared, address(), takes_part, needed),
                ),
            };
            calls.all.push(check.if_takes_part(index));
            calls.tests.push(test);
        }
        if self.access.kind != AccessKind::Load {
            let (written, takes_part) = (bytes(self.shape.0), arg::takes_part(index));
            let write = match self.access.space {
                Space::Global => probes::write_global(pages, address(), written),
                Space::Shared => probes::write_shared(blocks, address(), written, self.shape.1),
                _ => probes::write_generic(pages, blocks, has_shared, address(), written),
            };
            calls.all.push(write.if_guard());
            // Kernels write the same shared memory again and again, and global memory mostly once.
            if self.access.space == Space::Shared && needed == 0 {
                calls.tests.push(probes::is_shared_written(blocks, address(), takes_part, written));
            } else {
                calls.has_writes |= needed == 0;
            }
        }
    }

    fn copy(&self, buffers: &Buffers, copy: &BulkCopy, calls: &mut Calls) -> Result<()> {
        let (Buffers { pages, states, counts, reads, .. }, side) = (buffers, &copy.sides[self.index]);
        let Some((registers, copy_form)) = arg::copy(self.at, self.index) else { return Ok(()) };
        let (call, test) = match (side, self.access.kind) {
            (CopySide::Shared(_), AccessKind::Load) => return Ok(()),
            (&CopySide::Shared(to), _) => {
                let map = copy
                    .sides
                    .iter()
                    .find_map(|it| if let &CopySide::Tensor { map, .. } = it { Some(map) } else { None });
                let what = map.or(copy.size).map_or(0.into(), arg::register);
                let test =
                    probes::is_copy_marked(&states.blocks, arg::guard(), arg::register(to), what.clone());
                (probes::copy_to_shared(&states.blocks, registers, copy_form, what), Some(test))
            }
            (CopySide::Tensor { is_im2col: true, .. }, AccessKind::Load) => return Ok(()),
            (_, AccessKind::Load) => {
                let corner = if let CopySide::Tensor { corner, .. } = side { &corner[..] } else { &[] };
                let [x, y]: [Word; 2] =
                    [0, 1].map(|axis| corner.get(axis).map_or(0.into(), |&it| arg::register(it)));
                let check = probes::copy_from_global(pages, counts, reads, registers, copy_form, self.form());
                (check, Some(probes::is_not_sampled(arg::guard(), x, y)))
            }
            _ => (probes::copy_to_global(pages, registers, copy_form), None),
        };
        calls.all.push(call.if_guard());
        calls.has_writes |= test.is_none();
        calls.tests.extend(test);
        Ok(())
    }
}
