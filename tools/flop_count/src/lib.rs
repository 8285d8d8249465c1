//! Counts the floating-point operations of each launch.

#![forbid(unsafe_code)]

use gpuinst_core::{
    Counting, Error, Family, Finished, Function, Init, Instruction, LaunchSums, Operand, Output,
};
use gpuinst_core::{Plan, Register, Result, Tool, Unit, arg};
use indexmap::IndexMap;

gpuinst_core::include_probes!();

const ACTIVE_THREADS: Counting = Counting { unit: Unit::Threads, exclude_predicated_off: true };
const PRODUCTS: [Family; 4] = [Family::UTCHMMA, Family::UTCIMMA, Family::UTCOMMA, Family::UTCQMMA];

/// The floating-point operations that were executed, by unit and precision.
#[gpuinst_core::tool]
#[derive(Default)]
struct FlopCount(Flops);

impl Tool for FlopCount {
    fn at_init(&mut self, init: &mut Init) -> Result<()> {
        init.reuse_tables();
        Ok(())
    }

    fn instrument_function(&self, function: &Function, plan: &mut Plan) -> Result<()> {
        self.0.count(function, plan)
    }

    fn after_launch(&self, launch: &Finished, out: &mut Output) -> Result<()> {
        self.0.report(launch, out)
    }
}

/// Counts FLOPs for this tool and for others.
#[derive(Default)]
pub struct Flops {
    /// For each of [`PRODUCTS`].
    products: LaunchSums<probes::Products>,
}

/// The precision of a product in tensor memory, and the terms of each sum that are not left out as zeros.
fn precision_and_terms(family: Family, format: usize) -> (&'static str, u64) {
    match (family, format) {
        (Family::UTCHMMA, 0) => ("fp16", 16),
        (Family::UTCHMMA, 1) => ("bf16", 16),
        (Family::UTCHMMA, _) => ("tf32", 8),
        (Family::UTCIMMA, _) => ("int8", 32),
        (Family::UTCOMMA, _) => ("fp4", 64),
        _ => ("fp8", 32),
    }
}

/// The instruction descriptor is the upper half of a product's fourth operand.
fn descriptor(at: &Instruction) -> Result<Register> {
    let Some(&Operand::Register(pair)) = at.operands().get(3) else {
        return Err(Error::msg(format!("the shape of {} was not found", at.opcode())));
    };
    Ok(pair.registers().last().unwrap_or(pair.first))
}

impl Flops {
    /// Plans what [`Self::report`] needs.
    pub fn count(&self, function: &Function, plan: &mut Plan) -> Result<()> {
        for at in function.instructions() {
            if let Some(index) = PRODUCTS.iter().position(|&family| family == at.family()) {
                let (descriptor, has_four_bits) =
                    (arg::register(descriptor(at)?), at.family() == Family::UTCOMMA);
                plan.before(
                    at,
                    probes::count_product(descriptor, has_four_bits, self.products.at(index)).if_guard(),
                );
            } else if at.flops().is_some() {
                plan.count_as(at, ACTIVE_THREADS);
            }
        }
        Ok(())
    }

    /// Reports the table `flops`.
    pub fn report(&self, launch: &Finished, out: &mut Output) -> Result<()> {
        let mut counted = Vec::from_iter(launch.counts_as(ACTIVE_THREADS).by(|at| at.flops()));
        counted.sort_by_key(|(flops, _)| flops.map(|it| (it.is_tensor, it.precision)));
        let mut sums = IndexMap::<_, u64>::new();
        for (flops, threads) in counted.into_iter().filter_map(|(flops, threads)| Some((flops?, threads))) {
            *sums.entry((flops.is_tensor, flops.precision.as_str())).or_default() +=
                threads * u64::from(flops.per_thread);
        }
        for (index, family) in PRODUCTS.into_iter().enumerate() {
            let by_format = launch.sums(&self.products).at(index).unwrap_or_default().by_format;
            for (format, elements) in by_format.into_iter().enumerate().filter(|it| it.1 > 0) {
                let (precision, terms) = precision_and_terms(family, format);
                *sums.entry((true, precision)).or_default() += elements * terms;
            }
        }
        let rows = sums.into_iter().map(|((is_tensor, precision), sum)| {
            vec![if is_tensor { "tensor" } else { "scalar" }.into(), precision.into(), sum.into()]
        });
        out.table("flops", &["unit", "precision"], &["flops"], rows)
    }
}
