//! Uses every hook and says so on standard error, so that the GPU suite can check their order.

#![forbid(unsafe_code)]

use std::io::Write;

use gpuinst_core::{Context, ContextBuffer, Counting, DriverCall, Error, Finished, Function, Init, Module};
use gpuinst_core::{Output, Plan, Result, Starting, Tool, ToolOption, Unit};

/// Logs its hooks, counts in all four ways at once, and skips the odd launches.
#[gpuinst_core::tool]
#[derive(Default)]
struct HookLog {
    fail_in: String,
    panic_in: String,
    buffer: ContextBuffer<u32>,
}

fn countings() -> impl Iterator<Item = Counting> {
    let both = |unit| [false, true].map(|exclude_predicated_off| Counting { unit, exclude_predicated_off });
    [Unit::Warps, Unit::Threads].into_iter().flat_map(both)
}

impl HookLog {
    fn log(&self, hook: &str, detail: impl std::fmt::Debug) -> Result<()> {
        std::io::stderr().write_all(format!("hook {hook} {detail:?}\n").as_bytes())?;
        assert!(hook != self.panic_in, "asked to panic");
        if hook == self.fail_in { Err(Error::msg("asked to fail")) } else { Ok(()) }
    }
}

impl Tool for HookLog {
    fn options(&self) -> &'static [ToolOption] {
        const {
            &[
                ToolOption::new::<String>("fail_in", "", "The hook that returns an error"),
                ToolOption::new::<String>("panic_in", "", "The hook that panics"),
            ]
        }
    }

    fn at_init(&mut self, init: &mut Init) -> Result<()> {
        (self.fail_in, self.panic_in) = (init.option("fail_in")?, init.option("panic_in")?);
        init.watch_driver_call("cuMemAlloc");
        self.log("at_init", ())
    }

    fn at_term(&self, _: &mut Output) -> Result<()> {
        self.log("at_term", ())
    }

    fn at_ctx_init(&self, context: &Context) -> Result<()> {
        context.alloc(&self.buffer, 3)?;
        context.write(&self.buffer, &[7, 8])?;
        self.log("at_ctx_init", context.architecture())
    }

    fn at_ctx_term(&self, context: &Context, out: &mut Output) -> Result<()> {
        let values = context.read(&self.buffer)?;
        out.histogram("buffer", (0_u64..).zip(values.iter().map(|&value| value.into())))?;
        self.log("at_ctx_term", values)
    }

    fn at_module_load(&self, module: &Module) -> Result<()> {
        self.log("at_module_load", module.id())
    }

    fn at_module_unload(&self, module: &Module) -> Result<()> {
        self.log("at_module_unload", module.id())
    }

    fn instrument_function(&self, function: &Function, plan: &mut Plan) -> Result<()> {
        for instruction in function.instructions() {
            countings().for_each(|counting| plan.count_as(instruction, counting));
        }
        self.log("instrument_function", function.mangled_name())
    }

    fn at_launch(&self, launch: &mut Starting) -> Result<()> {
        if launch.number() % 2 == 1 {
            launch.skip();
        }
        self.log("arguments", launch.arguments()?)?;
        self.log("at_launch", launch.number())
    }

    fn after_launch(&self, launch: &Finished, out: &mut Output) -> Result<()> {
        let instructions = launch.functions().flat_map(|function| function.instructions());
        let rows = instructions.map(|instruction| {
            let counts =
                countings().map(|counting| launch.counts_as(counting).of(instruction).unwrap_or(0).into());
            [(instruction.id() as u64).into(), instruction.opcode().as_str().into()]
                .into_iter()
                .chain(counts)
                .collect()
        });
        out.table("counts", &["id", "opcode"], &["warps", "warps_on", "threads", "threads_on"], rows)?;
        self.log("after_launch", launch.number())
    }

    fn at_driver_call(&self, call: &DriverCall) -> Result<()> {
        self.log("at_driver_call", (call.name(), call.result()))
    }
}
