//! How much of the corpus is rewritten. With `GPUINST_CORPUS_FOLDER` this measures a library.

use std::collections::BTreeMap;

use gpuinst_sass::probing::{Argument, Call, Side};
use gpuinst_sass::{Counting, Instruction, Kernel, Refusal};

use crate::judge::corpus;
use crate::plans::{PROBES, Plan, call};
use crate::support::CORPUS;

fn assert_nearly_all_are_rewritten(what: &str, fill: fn(&mut Plan, &Kernel)) {
    let mut refusals = Vec::from_iter(CORPUS.iter().flat_map(|module| module.refusals.clone()));
    let all = corpus().count() + refusals.len();
    for (module, kernel) in corpus() {
        let mut plan = Plan { has_addresses: true, ..Plan::default() };
        fill(&mut plan, kernel);
        refusals.extend(plan.apply(&module.bytes, kernel, &PROBES).err());
    }
    let mut reasons = BTreeMap::<String, (usize, &Refusal)>::new();
    for refusal in &refusals {
        let words = refusal.to_string().split(' ').filter(|word| !word.starts_with("0x")).collect();
        reasons.entry(words).or_insert((0, refusal)).0 += 1;
    }
    println!("{} of {all} kernels are rewritten with {what}", all - refusals.len());
    reasons.values().for_each(|(count, example)| println!("  {count} like: {example}"));
    assert!(100 * refusals.len() <= all);
}

#[test]
fn nearly_every_kernel_takes_counters() {
    assert_nearly_all_are_rewritten("counters", |plan, kernel| plan.count_all(kernel, Counting::default()));
}

#[test]
fn nearly_every_kernel_takes_a_probe_at_each_access() {
    assert_nearly_all_are_rewritten("probes", |plan, kernel| {
        let with_address = |at: &Instruction| {
            let arguments =
                vec![Argument::Address(0, at.accesses().first()?.address?), Argument::Constant32(0)];
            Some(Call { arguments, only_if: at.conditions(), ..call(at.id(), Side::Before, "looping") })
        };
        plan.probing.calls = kernel.instructions().iter().filter_map(with_address).collect();
    });
}
