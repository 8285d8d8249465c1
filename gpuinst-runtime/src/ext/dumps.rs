//! Stores a launch that its tool asks for: its memory before it, and what it has changed.

use anyhow::{Context as _, Result};
use gpuinst_api::Reach;
use gpuinst_cuda::{LaunchParams, Shape, attribute};
use gpuinst_os as os;
use gpuinst_results::dump::{self, Manifest, Piece, Region, Writer};
use gpuinst_results::print::Grouped;
use gpuinst_results::record;
use gpuinst_sass::{Outside, Space};

use super::isolation::exclusive::{Exclusive, IS_NODE, Isolation, check_code};
use super::isolation::memory::{Ownership, Search};
use crate::interface::{Extension, LaunchObserver, Offered};
use crate::kernel::Launch;
use crate::launch::Preparer;
use crate::reason::Reason;
use crate::tool::ToolSet;

const DRIVERS_CODE: &str = "the kernel calls the driver's code, and what malloc has given it is not stored";

pub fn is_wanted(tools: &ToolSet) -> bool {
    tools.iter().any(|tool| tool.requests.dumps)
}

pub struct Dumps {
    pub isolation: &'static Isolation,
    pub preparer: &'static Preparer,
}

/// A launch whose input is stored.
struct Dumping {
    exclusive: Exclusive,
    writer: Option<Writer>,
}

fn not_stored(why: impl std::fmt::Display) -> Reason {
    Reason::Other(format!("it cannot be stored: {why:#}"))
}

impl Dumps {
    fn begin(&self, offered: &Offered, reach: Reach) -> Result<Dumping> {
        let &Offered { context, launch, stream, .. } = offered;
        context.check_stream(stream)?;
        let code = &self.preparer.prepare(context, &launch.kernel, launch.tool)?.plan.code;
        check_code(code, &[Space::Texture, Space::Surface])?;
        let exclusive = self.isolation.isolate(offered, code)?;
        let path =
            dump::path(&launch.tool.sink.folder().context("results are no longer stored")?, launch.number);
        let manifest = manifest(&exclusive, reach)?;
        exclusive.free_scratch();
        let create = || Writer::create(&path, &manifest, code.image.bytes(), &mut fetch(&exclusive));
        Ok(Dumping { writer: Some(os::without_write_signals(create)?), exclusive })
    }
}

impl Extension for Dumps {
    fn version(&self) -> Option<u64> {
        None
    }

    fn before_node(&self, launch: &Launch) -> Result<(), Reason> {
        launch.dump.map_or(Ok(()), |_| Err(not_stored(IS_NODE)))
    }

    fn follows_launches(&self) -> bool {
        true
    }

    fn before_launch(&'static self, offered: &Offered) -> Result<Option<Box<dyn LaunchObserver>>, Reason> {
        let Some(reach) = offered.launch.dump else { return Ok(None) };
        Ok(Some(Box::new(self.begin(offered, reach).map_err(not_stored)?)))
    }
}

impl LaunchObserver for Dumping {
    fn launched(&mut self, outcome: Result<(), Reason>, _: bool) {
        let (exclusive, Some(writer)) = (&self.exclusive, self.writer.take()) else { return };
        let finished = outcome.and_then(|()| Ok(exclusive.wait()?)).map_err(|reason| reason.to_string());
        let (path, mut fetch) = (writer.path().display().to_string(), fetch(exclusive));
        let output = finished.clone().map(|()| &mut fetch as dump::Fetch);
        let written = os::without_write_signals(|| writer.finish(output)).map_err(|error| error.to_string());
        let (number, name) = (exclusive.launch.number, exclusive.launch.name());
        exclusive.launch.tool.sink.notice(&match finished.and(written) {
            Ok(bytes) => format!("launch {number} is stored in {path}, in {} bytes [{name}]", Grouped(bytes)),
            Err(reason) => {
                format!("launch {number} is stored in {path}, without its output: {reason} [{name}]")
            }
        });
    }
}

fn manifest(exclusive: &Exclusive, reach: Reach) -> Result<Manifest> {
    let (Exclusive { driver, context, launch, code, .. }, spans) = (exclusive, exclusive.spans()?);
    let is_wanted = match reach {
        Reach::Pointers => exclusive.reached(&spans, Search::All)?,
        _ => vec![true; spans.len()],
    };
    let regions = spans.into_iter().zip(is_wanted).filter(|pair| pair.1).map(|(span, _)| {
        record!(Region {
            address: span.address,
            bytes: span.bytes,
            variable: span.variable,
            constant: span.ownership == Ownership::Constant,
        })
    });
    let LaunchParams { shape: Shape { grid, block, shared_bytes }, arguments, cluster, cooperative } =
        exclusive.params.clone();
    let attribute =
        |attribute| anyhow::Ok((attribute, driver.attribute(launch.kernel.target.function, attribute)?));
    let device = &context.resources()?.device;
    Ok(record!(Manifest {
        command: launch.tool.sink.header().command.clone(),
        number: launch.number,
        mangled: launch.mangled_name().into(),
        device: device.name.clone(),
        architecture: device.architecture,
        grid,
        block,
        shared_bytes,
        cluster,
        cooperative,
        stack_bytes: driver.stack_limit()?,
        attributes: attribute::SETTABLE.into_iter().map(attribute).collect::<Result<_>>()?,
        arguments,
        regions: regions.collect(),
        caveat: (code.kernel.outside() == Outside::Driver).then(|| DRIVERS_CODE.into()),
    }))
}

fn fetch(exclusive: &Exclusive) -> impl FnMut(Piece, &mut [u8]) -> Result<(), String> {
    move |Piece { region, offset, .. }, bytes| {
        let read = exclusive.driver.read(region.address + offset, bytes, exclusive.own_stream);
        read.map_err(|error| format!("the memory at {:#x} cannot be read: {error}", region.address))
    }
}
