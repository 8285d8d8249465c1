//! What a tool's library answers when the `gpuinst` command, or the first of several tools, asks.

use anyhow::{Context, Result};
use gpuinst_nvbit_sys::BUILT;
use gpuinst_sass::{Changes, Cubin, Tally};

use super::{Definition, Query, join};
use crate::Init;
use crate::api::function::Code;
use crate::api::plan;
use crate::engine::choice::{self, Chosen};
use crate::engine::image::Image;
use crate::engine::{native, nvbit};
use crate::launcher::{Description, OptionDescription, Request, Rewrite};
use crate::party::{self, Guest};
use crate::runtime::{self, Host};
use crate::settings::Settings;

/// Answers one query. Only joining needs a program and a GPU.
pub fn answer(tool: Definition, query: Query) {
    runtime::quiet_panics();
    let reply = runtime::catch(|| reply(tool, query.request()).map_err(|error| format!("{error:#}")));
    let reply = reply.map_err(|panic| format!("{} {panic}", tool.name)).flatten();
    query.reply(&serde_json::to_vec(&reply).unwrap_or_default());
}

fn reply(tool: Definition, request: &[u8]) -> Result<serde_json::Value> {
    Ok(
        match serde_json::from_slice(request).context("the tool was built with another version of gpuinst")? {
            Request::Describe => {
                let describe = |option: &crate::ToolOption| OptionDescription {
                    name: option.name.into(),
                    default: option.default.into(),
                    help: option.help.into(),
                };
                let options = (tool.make)().options().iter().map(describe).collect();
                serde_json::to_value(Description {
                    name: tool.name.into(),
                    summary: tool.summary.into(),
                    options,
                })?
            }
            Request::Check { variables } => {
                let (settings, guests) = party::divide(tool.name, (tool.make)().options(), &variables)?;
                guests.iter().try_for_each(Guest::check)?;
                if let Chosen::Nvbit(_) = choice::choose(settings.engine, BUILT.as_ref(), || None)? {
                    nvbit::start::programs()?;
                }
                Init::new((tool.make)().options(), &settings.tool_options, settings.counting)
                    .context(tool.name)?;
                serde_json::Value::Null
            }
            Request::Fatbins => serde_json::to_value(nvbit::start::fatbins())?,
            Request::Join(invitation) => join(tool, &invitation)?.into(),
            Request::Rewrite { variables, cubin, kernel } => {
                let settings = Settings::parse(&variables)?;
                let host = Host::start(tool.name, tool.make, &settings)?;
                let code = Code::decode(Image::new(&cubin).into(), &kernel)?;
                let plan = host.call("instrument_function", |tool| plan::make(tool, &code, &settings, None));
                let (plan, _) = plan.context("the tool is off")?.map_err(anyhow::Error::msg)?;
                let probes = plan.probes.iter().map(|&probe| native::probes::unloaded(probe));
                let probes: Vec<_> = probes.collect::<Result<_, _>>()?;
                let probes = &Vec::from_iter(&probes);
                // No module is loaded, so its variables have no addresses.
                let new = gpuinst_sass::rewrite(
                    &Cubin::parse(&cubin)?,
                    &code.kernel,
                    Changes { probing: &plan.probing, probes, ..Changes::from(&plan.counters) },
                    settings.strategy,
                    &mut |_| Some(0),
                )?;
                let Tally { held, direct, calls, spilling_calls, .. } = new.tally;
                let (cubin, offsets) = (new.cubin, new.offsets);
                serde_json::to_value(Rewrite { cubin, offsets, held, direct, calls, spilling_calls })?
            }
        },
    )
}
