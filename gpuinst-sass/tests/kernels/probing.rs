//! Probes are put at every place of the corpus, and what comes out is judged by nvdisasm and cuobjdump.

use gpuinst_sass::probing::{Assignment, Call, Probing, Side};
use gpuinst_sass::{Counters, Counting, Cubin, Instruction, Kernel, ProbeCode, ProbeVariables};
use gpuinst_sass::{Refusal, Register, RegisterSet, Rewritten, Strategy};

use crate::judge::{Change, Listed, ORIGINALS, clobbered, corpus, disassemble, warps_that_fit};
use crate::plans::{PROBES, Plan, STACK_LIMIT, VARIABLES_AT, call};
use crate::support::{self, Module, hex, is_uniform, resources, sections};

fn rewrite(
    module: &Module,
    kernel: &Kernel,
    calls: Vec<Call>,
    strategy: Strategy,
) -> Result<Rewritten, Refusal> {
    apply(module, kernel, Probing { calls, ..Probing::default() }, strategy)
}

pub fn apply(
    module: &Module,
    kernel: &Kernel,
    probing: Probing,
    strategy: Strategy,
) -> Result<Rewritten, Refusal> {
    Plan { strategy, probing, ..Plan::default() }.apply(&module.bytes, kernel, &PROBES)
}

fn has(kernel: &Kernel, opcode: &str) -> bool {
    kernel.instructions().iter().any(|instruction| instruction.opcode().as_str().starts_with(opcode))
}

/// The code added before the original instruction `index`, with each probe in place of the call to it.
fn executed<'a>(change: &Change<'a>, index: usize) -> Vec<&'a Listed> {
    let (start, end) = change.approach(index).into_inner();
    let expand = |listed: &'a Listed| match (listed.family(), listed.target) {
        ("CALL", Some(body)) => {
            change.new[body as usize / 16..].iter().take_while(|i| i.family() != "RET").collect()
        }
        _ => vec![listed],
    };
    change.new[start as usize / 16..end as usize / 16].iter().flat_map(expand).collect()
}

/// Calls `probe` before every `step`th instruction of the `chosen` kernels, and shows `check` each section.
fn probe_corpus(
    probe: &str,
    step: usize,
    strategy: Strategy,
    chosen: fn(&Kernel) -> bool,
    mut check: impl FnMut(&Change, u64),
) {
    let kernels: Vec<_> = corpus().enumerate().filter(|(_, (_, kernel))| chosen(kernel)).collect();
    assert!(!kernels.is_empty());
    let probed = |&(_, (module, kernel)): &(usize, (&Module, &Kernel))| {
        let calls = (0..kernel.instructions().len()).step_by(step).map(|id| call(id, Side::Before, probe));
        rewrite(module, kernel, calls.collect(), strategy)
            .unwrap_or_else(|e| panic!("{}: {e}", module.label(kernel)))
    };
    let all: Vec<Rewritten> = kernels.iter().map(probed).collect();
    let listings =
        disassemble(kernels.iter().zip(&all).map(|((_, (_, kernel)), new)| (*kernel, &*new.cubin)));
    for ((&(number, (module, kernel)), new), listing) in kernels.iter().zip(&all).zip(&listings) {
        let (label, live) = (module.label(kernel), support::live_before(kernel));
        let registers = resources(support::stored(&new.cubin).path())[&kernel.info().name]["REG"];
        assert_eq!(warps_that_fit(registers), warps_that_fit(kernel.info().registers.into()), "{label}");
        for (index, (_, instructions)) in sections(kernel).iter().enumerate() {
            let ids = instructions[0].id()..instructions[0].id() + instructions.len();
            let (old, offsets, live) = (&ORIGINALS[number][index], &new.offsets[ids.clone()], &live[ids]);
            check(
                &Change { label: label.clone(), old, new: &listing[index], offsets, live, rewritten: new },
                registers,
            );
        }
    }
}

fn check_intact(change: &Change, registers: u64) {
    change.check_instructions_and_branches();
    let named =
        change.old.iter().fold(RegisterSet::EMPTY, |all, old| all | old.effects.reads | old.effects.writes);
    // Threads that stand elsewhere may need any uniform register that the kernel names.
    let shared: RegisterSet = named.iter().filter(|&register| is_uniform(register)).collect();
    for (index, &live) in change.live.iter().enumerate() {
        let code = executed(change, index);
        let lost = clobbered(code.iter().copied()) & (live | shared);
        assert!(lost.is_empty(), "{}: the call before instruction {index} overwrites {lost:?}", change.label);
        let exists = |register| match register {
            Register::General(number) => u64::from(number) + 2 < registers,
            _ => true,
        };
        assert!(
            code.iter().all(|added| added.effects.writes.iter().all(exists)),
            "{}, {index}",
            change.label
        );
    }
}

pub fn is_plain(kernel: &Kernel) -> bool {
    !has(kernel, "WARPSYNC.COLLECTIVE") && !has(kernel, "USETMAXREG")
}

#[test]
fn a_short_probe_leaves_every_kernel_intact_and_adds_no_branch() {
    probe_corpus("short", 7, Strategy::Fastest, is_plain, |change, registers| {
        check_intact(change, registers);
        let has_branch = |index| executed(change, index).iter().any(|added| added.target.is_some());
        assert!(!(1..change.live.len()).any(has_branch), "{}", change.label);
    });
}

#[test]
fn a_simplified_probe_leaves_every_kernel_intact_and_keeps_its_additions() {
    let (addition, has_elect) = if support::arch().number < 90 { ("RED", false) } else { ("REDG", true) };
    let elections = usize::from(has_elect && !support::is_portable());
    for strategy in [Strategy::Fastest, Strategy::Spill] {
        let mut calls = 0;
        probe_corpus("weighing", 23, strategy, is_plain, |change, registers| {
            check_intact(change, registers);
            let probed = (1..change.live.len()).map(|index| executed(change, index));
            for code in probed.filter(|code| code.iter().any(|added| added.family() == addition)) {
                let count = |family| code.iter().filter(|added| added.family() == family).count();
                assert_eq!(["ELECT", addition, "BSSY"].map(count), [elections, 3, 0], "{}", change.label);
                calls += 1;
            }
        });
        assert!(calls > 800, "{calls}");
    }
}

#[test]
fn a_long_probe_that_is_called_leaves_every_kernel_intact() {
    probe_corpus("long", 61, Strategy::Fastest, is_plain, check_intact);
}

#[test]
fn a_probe_that_borrows_uniform_registers_has_given_them_back_at_each_branch() {
    probe_corpus("looping", 97, Strategy::Spill, is_plain, |change, registers| {
        check_intact(change, registers);
        let named = change.old.iter().fold(RegisterSet::EMPTY, |all, old| all | old.effects.writes);
        for code in (1..change.live.len()).map(|index| executed(change, index)) {
            for branch in (0..code.len()).filter(|&at| matches!(code[at].family(), "BRA" | "BSYNC")) {
                let lost = clobbered(code[..branch].iter().copied()) & named;
                assert!(!lost.iter().any(is_uniform), "{}: {lost:?}", change.label);
            }
        }
    });
}

/// All that the code before the original instructions with these indices writes.
fn written(change: &Change, indices: impl Iterator<Item = usize>) -> RegisterSet {
    let code = indices.flat_map(|index| executed(change, index));
    code.fold(RegisterSet::EMPTY, |all, added| all | added.effects.writes)
}

#[test]
fn a_probe_keeps_off_what_wgmma_has_from_its_fence_on_and_what_setmaxnreg_has_taken() {
    let (mut products, mut trades) = (0, 0);
    probe_corpus(
        "long",
        1,
        Strategy::Fastest,
        |kernel| has(kernel, "HGMMA"),
        |change, _| {
            for (at, old) in change.old.iter().enumerate() {
                if old.family() == "HGMMA" {
                    let fence =
                        change.old[..at].iter().rposition(|old| old.text == "WARPGROUP.ARRIVE").unwrap();
                    let taken = written(change, fence + 1..=at + 1) & old.effects.writes;
                    assert!(taken.is_empty(), "{}: {taken:?} at {at}", change.label);
                    products += 1;
                } else if old.text.starts_with("USETMAXREG.DEALLOC") {
                    let count = hex(old.text.rsplit(' ').next().unwrap()).unwrap() as u8;
                    let gone = RegisterSet::general_below(255) - RegisterSet::general_below(count - 2);
                    let written = written(change, at + 1..at + 2);
                    assert!(
                        written.count() > 8 && (written & gone).is_empty(),
                        "{}: {written:?}",
                        change.label
                    );
                    trades += 1;
                }
            }
        },
    );
    assert!(products > 0 && trades > 0);
}

#[test]
fn no_probe_runs_inside_a_collective() {
    probe_corpus(
        "looping",
        1,
        Strategy::Fastest,
        |kernel| has(kernel, "WARPSYNC.COLLECTIVE") && kernel.instructions().len() < 600,
        |change, _| {
            let starts = |code: &[Listed]| -> Vec<usize> {
                (0..code.len()).filter(|&at| code[at].text.starts_with("WARPSYNC.COLLECTIVE")).collect()
            };
            assert_eq!(starts(change.new).len(), starts(change.old).len());
            for start in starts(change.new) {
                let end = start
                    + change.new[start..].iter().position(|new| new.family() == "ENDCOLLECTIVE").unwrap();
                assert_eq!(change.new[start].target, Some(16 * (end as i64 + 1)), "{}", change.label);
                let is_own = |at: usize| change.offsets.contains(&(16 * at as u32));
                assert!(
                    is_own(start + 1)
                        && (start + 1..end).all(|at| is_own(at) || change.new[at].text == "NOP")
                );
            }
        },
    );
}

#[test]
fn a_probe_reaches_its_callee_and_its_variables() {
    let contents = &PROBES.variables.contents;
    let table = contents.windows(12).position(|bytes| bytes == [5, 0, 0, 0, 6, 0, 0, 0, 7, 0, 0, 0]).unwrap();
    let pointer = (VARIABLES_AT + table as u64 + 4).to_le_bytes();
    let cursor = contents.windows(8).position(|bytes| bytes == pointer).unwrap();

    let (module, kernel) =
        corpus().find(|(_, kernel)| kernel.routines().len() == 1 && !has(kernel, "CALL")).unwrap();
    let new = rewrite(module, kernel, vec![call(1, Side::Before, "dividing")], Strategy::Fastest).unwrap();
    let code = disassemble([(kernel, &*new.cubin)].into_iter()).remove(0).remove(0);
    let lower_half = format!(", {:#x}", VARIABLES_AT as u32 + cursor as u32);
    assert!(code.iter().any(|listed| listed.text.ends_with(&lower_half)));
    let [to_probe, to_callee] = Vec::from_iter((0..code.len()).filter(|&at| code[at].family() == "CALL"))[..]
    else {
        panic!("there are not two calls");
    };
    // The callee returns to an offset from the start of the probe, which its caller passes.
    let (start, callee) = (code[to_probe].target.unwrap(), code[to_callee].target.unwrap());
    assert_eq!(
        code[callee as usize / 16..].iter().find(|listed| listed.family() == "RET").unwrap().target,
        Some(start)
    );
    let back = format!(", {:#x}", 16 * (to_callee as i64 + 1) - start);
    assert!(code[start as usize / 16..to_callee].iter().any(|listed| listed.text.ends_with(&back)));
}

#[test]
fn a_register_that_wgmma_still_writes_cannot_be_assigned() {
    let (module, kernel) = corpus().find(|(_, kernel)| has(kernel, "HGMMA")).unwrap();
    let is_product = |instruction: &&Instruction| instruction.opcode().family().as_str() == "HGMMA";
    let product = kernel.instructions().iter().find(is_product).unwrap();
    let result = Some(Assignment { register: product.writes().iter().next().unwrap(), is_pair: false });
    let calls = vec![Call { result, ..call(product.id(), Side::After, "short") }];
    let refusal = rewrite(module, kernel, calls, Strategy::Fastest).unwrap_err().to_string();
    assert!(
        refusal.contains(&format!("{:#06x}", product.offset())) && refusal.contains("still in use"),
        "{refusal}"
    );
}

#[test]
fn recursion_keeps_all_of_the_programs_stack() {
    let stack = |module: &str, kernel: &str| {
        let module = Module::named(module);
        let kernel = module.kernel(kernel);
        let new = rewrite(module, kernel, vec![call(1, Side::Before, "long")], Strategy::Spill).unwrap();
        resources(support::stored(&new.cubin).path())[&kernel.info().name]["STACK"]
    };
    // 30 values, and less than as much again for what is saved.
    let probe = 120..400;
    assert!(probe.contains(&(stack("control", "recursion") - u64::from(STACK_LIMIT))));
    assert!(probe.contains(&(stack("control_debug", "recursion") - u64::from(STACK_LIMIT))));
    assert!(probe.contains(&stack("arithmetic", "special_registers")));
}

#[test]
fn instructions_share_no_counter_across_a_probe_that_assigns_their_guard() {
    let is_pair = |two: &[Instruction]| {
        two[0]
            .guard()
            .is_some_and(|guard| Some(guard) == two[1].guard() && !two[0].writes().contains(guard.predicate))
    };
    let pairs = |kernel: &'static Kernel| {
        kernel.blocks().iter().flat_map(|block| kernel.instructions()[block.ids.clone()].windows(2))
    };
    let (kernel, two) =
        corpus().find_map(|(_, kernel)| Some((kernel, pairs(kernel).find(|two| is_pair(two))?))).unwrap();
    let counting = Counting { exclude_predicated_off: true, ..Counting::default() };
    let is_shared = |calls| {
        let counters = Counters::with_probes(
            kernel,
            two.iter().map(|at| (at.id(), counting)),
            &Probing { calls, ..Probing::default() },
        );
        counters.served(counting)[0].1 == counters.served(counting)[1].1
    };
    let result = Some(Assignment { register: two[0].guard().unwrap().predicate, is_pair: false });
    assert!(is_shared(vec![Call { result, ..call(two[0].id(), Side::Before, "short") }]));
    assert!(!is_shared(vec![Call { result, ..call(two[0].id(), Side::After, "short") }]));
}

#[test]
fn a_probe_may_use_the_maths_library_and_ask_where_things_are() {
    let uses = [
        "__isGlobal(p) + 2 * __isShared(p) + 4 * __isLocal(p) + 8 * __isConstant(p) + 16 * __isGridConstant(p)",
        "sinf(n) + tanf(n) + powf(n, at) + erff(n) + lgammaf(n) + sqrtf(n) / at",
        "sin(x) + tan(x) + pow(x, at) + exp(x) + log(x) + erf(x) + lgamma(x) + sqrt(x) / at + j0(x)",
        "clock64() + blockIdx.z + gridDim.y + __match_any_sync(__activemask(), at) + SUM(n, n)",
        "atomicAdd((float*)p, 1.5f) + atomicCAS((unsigned*)p, n, 2) + atomicMax((long long*)p, at)",
        "[&] { switch (n) { CASE(0) CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8) CASE(9) } return n; }()",
    ];
    let probe = |(index, expression)| {
        format!(
            "extern \"C\" __device__ unsigned gpuinst_probe_{index}(size_t at, unsigned n) {{
                void* p = (void*)at; double x = n; return {expression};
            }}\n"
        )
    };
    let cases = "#if __CUDA_ARCH__ >= 800\n#define SUM __reduce_add_sync\n#else\n#define SUM __ballot_sync\n#endif\n\
        #define CASE(k) case k: return atomicAdd((unsigned*)p + k * k, k) << k;\n";
    let source = cases.to_owned() + &uses.iter().enumerate().map(probe).collect::<String>();
    let bytes = support::compile(
        &source,
        &format!(
            "-arch=sm_{} -rdc=true -cubin -Xptxas=--disable-optimizer-constants",
            support::arch().probes_of
        ),
    );
    let cubins = [Cubin::parse(&bytes).unwrap()];
    let variables = ProbeVariables::place(&cubins[0], VARIABLES_AT).unwrap();
    let refusal =
        |index: usize| ProbeCode::read(support::arch(), &cubins, &index.to_string(), &variables).err();
    assert_eq!(Vec::from_iter((0..uses.len()).filter_map(refusal).map(|why| why.to_string())), [""; 0]);
}
