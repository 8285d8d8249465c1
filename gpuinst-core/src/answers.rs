//! What this library answers. Only a tool's hooks need a program and a GPU.

use anyhow::{Result, anyhow, ensure};
use gpuinst_api::ToolOption;
use gpuinst_api::internal::{GuardedTool, catch};
use gpuinst_runtime::settings::Settings;
use gpuinst_sass::Statistics;
use serde_json::{Value, to_value};

use crate::library::borrowed::{Slice, write_reply};
use crate::library::protocol::{BUILD_ID, Description, OptionDescription, Request, Rewrite};
use crate::library::registry::{self, Definition};
use crate::remote::server;
use crate::requested::RequestedTools;
use crate::testing::Planned;

pub fn answer(query: &[u8]) -> Vec<u8> {
    write_reply(catch(|| reply(query)).unwrap_or_else(|panic| Err(anyhow!("the tool {panic}"))))
}

fn reply(query: &[u8]) -> Result<Value> {
    let Some(request) = query.strip_prefix(BUILD_ID.as_bytes()).and_then(|it| it.strip_prefix(b"\n")) else {
        // Builds without an id send only the JSON.
        ensure!(
            query.first().is_some_and(u8::is_ascii_digit) && !query.contains(&b'\n'),
            "the tool is from the build {BUILD_ID} of gpuinst, and the command or tool that loads it from another; \
             use the gpuinst that goes with the tool"
        );
        return Ok(BUILD_ID.into());
    };
    let (names, request): (Vec<String>, Request) = serde_json::from_slice(request)?;
    let tool = registry::find(&names)?;
    Ok(match request {
        Request::Describe => to_value(describe(tool))?,
        Request::Check(variables) => to_value(RequestedTools::new(tool, &variables)?.check()?)?,
        Request::Rewrite { variables, cubin, kernel } => {
            let settings = Settings::parse(&variables)?;
            let tool = GuardedTool::start(tool.name, tool.make, settings.for_tool(|_| true))?;
            let (_, new) = Planned::rehearse(&tool, &settings, cubin.get(), &kernel)?;
            let (Statistics { held, direct, calls, spilling_calls, .. }, cubin, offsets) =
                (new.statistics, new.cubin, new.offsets);
            to_value(Rewrite { cubin, offsets, held, direct, calls, spilling_calls })?
        }
        Request::Locate => {
            to_value((registry::identity(), Vec::from_iter(tool.probes().into_iter().map(Slice::of))))?
        }
        Request::Start(start) => to_value(server::start(tool.name, (tool.make)(), start)?)?,
        Request::Hook(hook) => to_value(server::call(tool.name, hook)?)?,
    })
}

fn describe(tool: Definition) -> Description {
    let describe = |option: &ToolOption| OptionDescription {
        name: option.name.into(),
        default: option.default.into(),
        help: option.help.into(),
    };
    let options = (tool.make)().options().iter().map(describe).collect();
    Description { name: tool.name.into(), summary: tool.summary.into(), options }
}
