//! Chooses the probes for each group of accesses.

use gpuinst_checks::code;
use gpuinst_core::arg::{self, Word};
use gpuinst_core::{
    Call, Channel, ContextBuffer, CopySide, Family, Function, LaunchBuffer, LaunchValue, Operand, Plan,
    Region, Register, Result, Space, Within,
};

use crate::bounds::{ArgumentBounds, BoundsValues};
use crate::origins::Pointers;
use crate::sites::{self, Group, STACK_POINTER};
use crate::{probes, provenance};

/// What the probes of every kernel get.
#[derive(Default)]
pub struct Buffers {
    pub map: ContextBuffer<u32>,
    pub heap: ContextBuffer<u64>,
    /// The launch's number. It stays 0 until a graph has had memory, so that replays need no new arguments.
    pub launch: LaunchValue<u32>,
    pub counts: LaunchBuffer<probes::Count>,
    pub faults: Channel<probes::Fault>,
}

/// The full checks of some accesses, and the quick tests that let a warp skip them.
#[derive(Default)]
struct Calls<'a> {
    checks: Vec<Call>,
    tests: Vec<Call<bool>>,
    /// Quicker tests, which can take the place of those if there are as many.
    within: Vec<Within<'a>>,
    /// Whether some check has no test.
    is_unconditional: bool,
}

struct Planner<'a> {
    buffers: &'a Buffers,
    shared_start: u32,
    static_bytes: u32,
    /// Where the stack starts, if the kernel has anything on it.
    stack_top: Option<Word>,
    has_heap: bool,
}

/// A kernel starts by loading its stack pointer from a constant.
fn stack_top(kernel: &Function) -> Option<Word> {
    let code = kernel.kernel_functions().flat_map(|function| function.instructions());
    let mut writers = code.filter(|it| it.writes().contains(STACK_POINTER));
    let (first, _frame) = writers.next().zip(writers.next())?;
    let offset = first.operands().into_iter().find_map(|operand| match operand {
        Operand::Constant { bank: 0, offset, .. } => Some(offset.into()),
        Operand::Memory(index) if first.family() == Family::LDC => {
            Some(first.accesses()[index].address?.offset as u32)
        }
        _ => None,
    });
    offset.map(|offset| arg::constant_bank(0, offset))
}

/// `latest` are the pointers of the launch that is about to start.
pub fn plan(
    function: &Function,
    plan: &mut Plan,
    (buffers, has_heap): (&Buffers, bool),
    (bounds, latest): (&mut ArgumentBounds, Option<&Pointers>),
) -> Result<()> {
    let (shared_start, static_bytes) = code::own_shared(function)?;
    let planner = Planner { buffers, shared_start, static_bytes, stack_top: stack_top(function), has_heap };
    let (origins, offsets) = (provenance::of(function), function.argument_offsets()?);
    if function.instructions().iter().any(|it| it.bulk_copy().is_some()) {
        bounds.expect_tensor_maps(&function.kernel_functions().next().unwrap_or(*function))?;
    }
    for block in function.blocks() {
        for groups in sites::groups(function, block)?.chunk_by(|a, b| a.leader().id() == b.leader().id()) {
            let (at, mut calls) = (groups[0].leader(), Calls::default());
            let word = |group: &Group| bounds.word(origins.get(&(at.id(), group.index))?, &offsets, latest);
            let words = Vec::from_iter(groups.iter().map(word));
            for (group, word) in groups.iter().zip(words) {
                let origin = word.map(|word| bounds.values(word));
                match at.bulk_copy().as_ref().map(|it| (&it.sides[0], it.sides.last())) {
                    Some((&CopySide::Shared(shared), Some(&CopySide::Tensor { map, is_im2col, .. }))) => {
                        planner.tensor_copy(group, bounds, (!is_im2col).then_some((shared, map)), &mut calls);
                    }
                    Some(_) => planner.copy(group, origin, &mut calls),
                    None => planner.access(group, origin, &mut calls),
                }
            }
            let Calls { checks, tests, within, is_unconditional } = calls;
            checks.into_iter().for_each(|check| plan.before(at, check));
            if !is_unconditional {
                plan.shortcut_within(at, if within.len() == tests.len() { &within } else { &[] }, &tests);
            }
        }
    }
    Ok(())
}

impl Planner<'_> {
    fn check_copy(&self, group: &Group, origin: Option<&BoundsValues>, calls: &mut Calls) {
        let (Buffers { map, launch, counts, faults, .. }, form) =
            (self.buffers, group.form(self.shared_start));
        let Some((registers, copy)) = arg::copy(group.leader(), group.index) else { return };
        let of_origin = origin.filter(|_| group.access.space != Space::Shared).map(|it| {
            probes::check_copy_origin(counts, faults, registers.clone(), copy, &it.start, &it.limits, form)
        });
        let by_map =
            probes::check_copy(map, launch, self.static_bytes, counts, faults, registers, copy, form);
        calls.checks.extend(of_origin.into_iter().chain([by_map]).map(Call::if_guard));
    }

    fn copy(&self, group: &Group, origin: Option<&BoundsValues>, calls: &mut Calls) {
        self.check_copy(group, origin, calls);
        calls.is_unconditional = true;
    }

    /// `tile` has the registers with the shared address and the map. One test serves both sides.
    fn tensor_copy(
        &self,
        group: &Group,
        bounds: &ArgumentBounds,
        tile: Option<(Register, Register)>,
        calls: &mut Calls,
    ) {
        self.check_copy(group, Some(&bounds.overreaching_map), calls);
        calls.is_unconditional |= tile.is_none();
        if let Some((shared, map)) = tile.filter(|_| calls.tests.is_empty()) {
            calls.tests.push(probes::is_safe_tile(
                arg::guard(),
                arg::pair(map),
                &bounds.safe_maps,
                &bounds.tile_sizes,
                arg::register(shared),
                self.shared_start,
                self.static_bytes,
            ));
        }
    }

    fn access<'a>(&self, group: &Group, origin: Option<&'a BoundsValues>, calls: &mut Calls<'a>) {
        let (Buffers { map, heap, launch, counts, faults }, form) =
            (self.buffers, group.form(self.shared_start));
        let (address, takes_part) = (|| arg::address(group.index), || arg::takes_part(group.index));
        let ((from, span), low, extent) = (group.extent(), group.width - 1, group.packed_extent());
        let (shared_from, static_bytes, space) =
            (from - self.shared_start as i32, self.static_bytes, group.access.space);
        let region = match origin {
            Some(it) => Some(Region::Between(&it.start, &it.end)),
            None => (space == Space::Shared).then_some(Region::Shared(self.shared_start, static_bytes)),
        };
        let bytes = from..from + span as i32;
        calls.within.extend(region.map(|region| Within {
            access: group.index,
            bytes,
            alignment: group.width,
            region,
        }));
        if let Some(BoundsValues { start, end, limits }) = origin {
            let check =
                probes::check_origin(counts, faults, address(), start, limits, form, group.wide_extent());
            calls.checks.push(check.if_takes_part(group.index));
            calls.tests.push(probes::is_within(address(), takes_part(), start, end, from, span, low));
        }
        let may_be_local = space == Space::Local || space == Space::Generic && origin.is_none();
        if let Some(top) = self.stack_top.clone().filter(|_| may_be_local) {
            let (bottom, is_generic) = (|| arg::register(STACK_POINTER), space == Space::Generic);
            let (extent, takes_part) = (group.wide_extent(), takes_part());
            let check = probes::check_local(
                counts,
                faults,
                address(),
                is_generic,
                bottom(),
                top.clone(),
                form,
                extent,
            );
            calls.checks.push(check.if_takes_part(group.index));
            calls.tests.push(probes::is_on_stack(
                address(),
                takes_part,
                is_generic,
                bottom(),
                top,
                from,
                span,
            ));
        }
        // An address in the heap fails every quick test.
        if self.has_heap && matches!(space, Space::Global | Space::Generic) {
            let check = probes::check_heap(heap, counts, faults, address(), form, group.wide_extent());
            calls.checks.push(check.if_takes_part(group.index));
        }
        let (check, test) = match space {
            Space::Local => return,
            Space::Global => (
                probes::check_global(map, launch, counts, faults, address(), takes_part(), form, extent),
                probes::is_global(map, address(), takes_part(), from, span, low),
            ),
            Space::Shared => (
                probes::check_shared(static_bytes, counts, faults, address(), takes_part(), form, extent),
                probes::is_shared(static_bytes, address(), takes_part(), shared_from, span, low),
            ),
            _ => {
                let extent = static_bytes << 14 | extent;
                (
                    probes::check_generic(map, launch, counts, faults, address(), takes_part(), form, extent),
                    probes::is_generic(
                        map,
                        static_bytes,
                        address(),
                        takes_part(),
                        from,
                        shared_from,
                        span,
                        low,
                    ),
                )
            }
        };
        calls.checks.push(check);
        calls.tests.extend(origin.is_none().then_some(test));
    }
}
