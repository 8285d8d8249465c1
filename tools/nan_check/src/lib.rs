//! Finds the instructions that make a NaN or an infinity out of finite numbers.

#![forbid(unsafe_code)]

mod accumulators;
mod calls;
mod magnitudes;
mod runs;
mod steps;

use gpuinst_core::{
    Context, Error, Finding, Findings, Finished, Format, Function, Init, Instruction, Operation,
};
use gpuinst_core::{Output, Plan, Result, Starting, Tool};

use self::probes::Found;

gpuinst_core::include_probes!();

/// As in findings.cuh.
const PLACES: usize = 64;

/// The first instructions that make a NaN or an infinity from finite inputs, with their operands.
#[gpuinst_core::tool]
#[derive(Default)]
struct NanCheck {
    findings: Findings,
    buffers: calls::Buffers,
}

impl Tool for NanCheck {
    fn at_init(&mut self, init: &mut Init) -> Result<()> {
        self.findings = init.findings();
        Ok(())
    }

    fn at_ctx_init(&self, context: &Context) -> Result<()> {
        context.alloc(&self.buffers.seats, calls::KEPT)
    }

    fn instrument_function(&self, function: &Function, plan: &mut Plan) -> Result<()> {
        let mut reads = accumulators::first_reads(function);
        for block in
            function.blocks().map(|block| block.instructions()).filter(|_| !steps::is_judged(function))
        {
            let of = |index: usize| {
                [reads.remove(&block[index].id()).unwrap_or_default(), steps::of(function, block, index)]
                    .concat()
            };
            let steps: Vec<_> = (0..block.len()).map(of).collect();
            for (at, steps) in block.iter().zip(&steps) {
                steps.iter().for_each(|step| self.buffers.plan(plan, at, step));
            }
            runs::of(block, &steps)
                .into_iter()
                .for_each(|run| plan.shortcut(&block[run.indices], run.bounds));
        }
        Ok(())
    }

    fn at_launch(&self, launch: &mut Starting) -> Result<()> {
        launch.reserve(&self.buffers.table, PLACES + 1);
        Ok(())
    }

    fn after_launch(&self, launch: &Finished, _: &mut Output) -> Result<()> {
        for found in launch.buffer(&self.buffers.table).iter().filter(|found| found.times > 0) {
            let finding = match found.key {
                0 => Finding::warning("findings that are not shown")
                    .about(format!("{} has them at more than {PLACES} instructions", launch.name())),
                _ => explain(launch, found)?,
            };
            self.findings.add(finding, found.times);
        }
        Ok(())
    }
}

fn explain(launch: &Finished, found: &Found) -> Result<Finding> {
    let id = (found.key as usize - 1) / 2;
    let mut places =
        launch.functions().flat_map(|function| function.instructions().iter().map(move |at| (function, at)));
    let (function, at) =
        places.find(|(_, at)| at.id() == id).ok_or_else(|| Error::msg("a probe has named no instruction"))?;
    let finding =
        Finding::error(if found.result.is_nan() { "NaN" } else { "infinity" }).at(launch, &function, at)?;
    let sum = format!("{} at offset {:#06x}: {}", at.opcode(), at.offset(), describe(at, found));
    Ok(finding.by(launch, found.block, found.thread).detail(sum))
}

/// What the instruction has computed.
fn describe(at: &Instruction, found: &Found) -> String {
    let arithmetic = at.arithmetic().into_iter().next();
    let [a, b, c] = [0, 1, 2].map(|index| {
        let (value, format) =
            (found.operands[index], arithmetic.as_ref().and_then(|it| Some(it.sources.get(index)?.format)));
        if format == Some(Format::F64) { format!("{value:?}") } else { format!("{:?}", value as f32) }
    });
    let sum = match arithmetic.map(|it| it.operation) {
        None => format!("{a} / {b}"),
        Some(Operation::Add) => format!("{a} + {b}"),
        Some(Operation::Multiply(0)) => format!("{a} * {b}"),
        Some(Operation::Multiply(power)) => format!("{a} * {b} * 2^{power}"),
        Some(Operation::MultiplyAdd) => format!("{a} * {b} + {c}"),
        Some(Operation::Reciprocal) => format!("1 / {a}"),
        Some(Operation::ReciprocalRoot) => format!("1 / sqrt({a})"),
        Some(Operation::Root) => format!("sqrt({a})"),
        Some(Operation::Exp2) => format!("exp2({a})"),
        Some(Operation::Log2) => format!("log2({a})"),
        Some(Operation::WarpMatrix) => format!("A * B + C, with magnitudes up to {a}, {b} and {c},"),
        Some(Operation::GroupMatrix) => "A * B + C, whose operands were not seen,".into(),
        Some(Operation::FromInteger) => "an integer".into(),
        Some(_) => format!("converting {a}"),
    };
    format!("{sum} gives {:?}", found.result)
}
