//! One tool for all that the GPU suite asks of probes, with a mode for each question.

#![forbid(unsafe_code)]

mod addresses;
mod block_counter;
mod changes;
mod clobber;
mod describe;
mod leaders;
mod markers;
mod mistake;
mod names;
mod notes;
mod numbered;
mod places;
mod stamps;
mod values;

use gpuinst_core::{
    Context, Error, Finished, Function, Init, Output, Plan, Records, Result, Starting, Tool, ToolOption,
};

gpuinst_core::include_probes!();

/// Calls the probes of the GPU suite.
#[gpuinst_core::tool]
struct ProbeTests(Box<dyn Tool>);

impl Default for ProbeTests {
    fn default() -> Self {
        Self(Box::<block_counter::BlockCounter>::default())
    }
}

impl Tool for ProbeTests {
    fn options(&self) -> &'static [ToolOption] {
        const {
            &[
                ToolOption::new::<String>("mode", "block_counter", "The name of one of the modules in src"),
                ToolOption::new::<String>(
                    "probe",
                    "8",
                    "For clobber: 8, 40, 100, branchy, or any of them by chance",
                ),
                ToolOption::new::<String>(
                    "where",
                    "all",
                    "For clobber: all places, one in each function, or random",
                ),
                ToolOption::new::<f64>(
                    "density",
                    "0.1",
                    "For clobber: the share of the places that random takes",
                ),
                ToolOption::new::<u64>("seed", "0", "For clobber: decides all that is left to chance"),
                ToolOption::new::<bool>(
                    "count",
                    "false",
                    "For clobber: count too, and check the number of calls",
                ),
                ToolOption::new::<String>("wrong", "place", "For mistake: place, operand or register"),
                ToolOption::new::<usize>("bytes", "65536", "For numbered: the size of the channel"),
                ToolOption::new::<bool>("drops", "false", "For numbered: drop records when it is full"),
                ToolOption::new::<String>("reader", "fast", "For numbered: fast, slow or panics"),
            ]
        }
    }

    fn at_init(&mut self, init: &mut Init) -> Result<()> {
        self.0 = match init.option::<String>("mode")?.as_str() {
            "block_counter" => Box::<block_counter::BlockCounter>::default(),
            "addresses" => Box::<addresses::Addresses>::default(),
            "changes" => Box::new(changes::Changes),
            "describe" => Box::new(describe::Describe),
            "leaders" => Box::<leaders::Leaders>::default(),
            "markers" => Box::new(markers::Markers(block_counter::BlockCounter::new(init.counting().unit))),
            "mistake" => Box::new(mistake::Mistake(init.option("wrong")?)),
            "names" => Box::<names::Names>::default(),
            "numbered" => Box::new(numbered::Numbered::new(init)?),
            "places" => Box::<places::Places>::default(),
            "stamps" => Box::<stamps::Stamps>::default(),
            "values" => Box::<values::Values>::default(),
            "clobber" => Box::new(clobber::Clobber::new(init)?),
            other => return Err(Error::msg(format!("there is no mode {other:?}"))),
        };
        Ok(())
    }

    fn at_ctx_init(&self, context: &Context) -> Result<()> {
        self.0.at_ctx_init(context)
    }

    fn at_ctx_term(&self, context: &Context, out: &mut Output) -> Result<()> {
        self.0.at_ctx_term(context, out)
    }

    fn instrument_function(&self, function: &Function, plan: &mut Plan) -> Result<()> {
        self.0.instrument_function(function, plan)
    }

    fn at_launch(&self, launch: &mut Starting) -> Result<()> {
        self.0.at_launch(launch)
    }

    fn at_records(&self, records: &Records) -> Result<()> {
        self.0.at_records(records)
    }

    fn after_launch(&self, launch: &Finished, out: &mut Output) -> Result<()> {
        self.0.after_launch(launch, out)
    }
}
