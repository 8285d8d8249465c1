//! The files that Accel-Sim reads, in a folder for each process.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use gpuinst_results::trace::{Event, accelsim};

use super::walk::{Ended, Exporter, Traced, Uploaded};

pub struct Accelsim<'a> {
    folder: &'a Path,
    current: Option<(Arc<str>, accelsim::Exporter)>,
    warnings: Vec<String>,
}

impl<'a> Accelsim<'a> {
    pub fn new(folder: &'a Path) -> Self {
        Self { folder, current: None, warnings: Vec::new() }
    }

    fn of(&mut self, process: &Arc<str>) -> Result<&mut accelsim::Exporter> {
        let exporter = match self.current.take_if(|(name, _)| name == process) {
            Some((_, exporter)) => exporter,
            None => {
                self.finish_process()?;
                let folder = self.folder.join(&**process);
                fs::create_dir(&folder)?;
                accelsim::Exporter::create(&folder)?
            }
        };
        Ok(&mut self.current.insert((process.clone(), exporter)).1)
    }

    fn finish_process(&mut self) -> Result<()> {
        if let Some((process, exporter)) = self.current.take() {
            let warnings = exporter.finish()?.warnings;
            self.warnings.extend(warnings.iter().map(|warning| format!("{process}: {warning}")));
        }
        Ok(())
    }
}

impl Exporter for Accelsim<'_> {
    fn start(&mut self, of: &Traced) -> Result<()> {
        Ok(self.of(&of.process)?.start(&of.launch, &of.kernel)?)
    }

    fn events<'e>(&mut self, of: &Traced, events: impl Iterator<Item = Event<'e>>) -> Result<()> {
        Ok(self.of(&of.process)?.events(&of.launch, &of.kernel, events)?)
    }

    fn end(&mut self, Ended { of, .. }: Ended) -> Result<()> {
        Ok(self.of(&of.process)?.end(&of.launch)?)
    }

    fn upload(&mut self, uploaded: Uploaded) -> Result<()> {
        Ok(self.of(&uploaded.process)?.upload(&uploaded.upload)?)
    }

    fn finish(mut self) -> Result<Vec<String>> {
        self.finish_process().map(|()| self.warnings)
    }
}
