//! Runs a stored launch again.

use anyhow::{Context as _, Result, bail};
use gpuinst_cuda::{Current, Device, Driver, LaunchParams, LibCuda, Shape, Stream};
use gpuinst_results::dump::{Dump, Manifest, PIECE_BYTES, Region};
use gpuinst_sass::Cubin;

use super::addresses;

/// How one region came out.
#[derive(Debug, PartialEq, Eq)]
pub struct Compared<'a> {
    /// The region.
    pub region: &'a Region,
    /// The bytes that the stored launch changed.
    pub changed: u64,
    /// The bytes that are not as the stored launch left them.
    pub different: u64,
    /// The offset of the first of those.
    pub first: Option<u64>,
}

/// Each region after the launch, or the driver's error if the kernel failed.
pub type Outcome<'a> = Result<Vec<Compared<'a>>, String>;

/// Starts CUDA in this process, and launches the kernel of `dump` once. It may fail with [`addresses::Taken`].
pub fn run(dump: &Dump) -> Result<Outcome<'_>> {
    let (manifest, stream) = (&dump.manifest, Stream::LEGACY);
    let cubin = Cubin::parse(&dump.cubin).context("the dump's code is damaged")?;
    let driver = &*Box::leak(Box::new(LibCuda::load()?));
    let device = choose(manifest, driver.devices().context("there is no GPU to replay it on")?)?;
    let _current = Current::new(driver, driver.primary_context(device)?)?;
    addresses::map(&manifest.regions, driver, device)?;
    driver.set_stack_limit(manifest.stack_bytes).context("the GPU has no room for the threads' stacks")?;

    let named = |name: &str| manifest.regions.iter().find(|region| region.variable.as_deref() == Some(name));
    let moved = cubin.with_variables_at(&mut |name| Some(named(name)?.address))?;
    let module =
        driver.load_module(moved.as_deref().unwrap_or(&dump.cubin)).context("its code did not load")?;
    let function = driver.function(module, &manifest.mangled).context("its code did not load")?;
    for &(attribute, value) in &manifest.attributes {
        driver.set_attribute_if_different(function, attribute, value)?;
    }
    dump.for_each_piece(|piece, [before, _]| -> Result<()> {
        let Region { address, variable, constant, .. } = piece.region;
        let bank = variable.iter().filter(|_| *constant).map(|name| driver.variable(module, name));
        Ok(bank
            .chain([Ok(*address)])
            .try_for_each(|start| driver.write(start? + piece.offset, before, stream))?)
    })?;

    let sizes: Vec<usize> = manifest.arguments.iter().map(Vec::len).collect();
    if driver.parameters(function).iter().map(|range| range.len()).ne(sizes) {
        bail!("the dump's arguments do not fit its kernel");
    }
    let &Manifest { grid, block, shared_bytes, cluster, cooperative, .. } = manifest;
    let (shape, arguments) = (Shape { grid, block, shared_bytes }, manifest.arguments.clone());
    let launched =
        driver.launch_with(function, &LaunchParams { shape, arguments, cluster, cooperative }, stream);
    launched.context("this GPU does not take the launch")?;
    if let Err(error) = driver.synchronize() {
        return Ok(Err(error.name));
    }
    compare(dump, |address, bytes| Ok(driver.read(address, bytes, stream)?)).map(Ok)
}

/// The ordinal of the first GPU that runs the stored code.
fn choose(manifest: &Manifest, devices: Vec<Device>) -> Result<u32> {
    let fitting = devices.iter().find(|device| device.architecture == manifest.architecture);
    fitting.map(|device| device.ordinal).with_context(|| {
        let present = devices.iter().map(|it| format!("{} (sm_{})", it.name, it.architecture));
        let (Manifest { device, architecture, .. }, present) = (manifest, Vec::from_iter(present).join(", "));
        format!("the dump is from {device} (sm_{architecture}), and this machine has only {present}")
    })
}

fn compare(dump: &Dump, mut read: impl FnMut(u64, &mut [u8]) -> Result<()>) -> Result<Vec<Compared<'_>>> {
    let regions = &dump.manifest.regions;
    let mut all = Vec::from_iter(regions.iter().map(|region| Compared {
        region,
        changed: 0,
        different: 0,
        first: None,
    }));
    let mut buffer = vec![0; PIECE_BYTES];
    let unequal = |one: &[u8], other: &[u8]| match one == other {
        true => 0,
        false => one.iter().zip(other).filter(|(a, b)| a != b).count() as u64,
    };
    dump.for_each_piece(|piece, [before, after]| -> Result<()> {
        let seen = &mut buffer[..piece.bytes];
        read(piece.region.address + piece.offset, seen)?;
        let compared = &mut all[regions.partition_point(|it| it.address <= piece.region.address) - 1];
        compared.changed += unequal(before, after);
        compared.different += unequal(seen, after);
        if compared.different > 0 && compared.first.is_none() {
            compared.first =
                seen.iter().zip(after).position(|(a, b)| a != b).map(|at| piece.offset + at as u64);
        }
        Ok(())
    })?;
    Ok(all)
}

#[cfg(test)]
mod tests {
    use gpuinst_results::dump::Writer;
    use gpuinst_results::record;

    use super::*;

    #[test]
    fn a_dump_from_another_architecture_names_both() {
        let manifest = record!(Manifest { device: "A100".into(), architecture: 80 });
        let device = |ordinal, name: &str, architecture| {
            gpuinst_results::record!(Device { ordinal, name: name.into(), architecture })
        };
        assert_eq!(choose(&manifest, vec![device(0, "H100", 90), device(1, "A30", 80)]).unwrap(), 1);
        assert_eq!(
            choose(&manifest, vec![device(0, "H100", 90)]).unwrap_err().to_string(),
            "the dump is from A100 (sm_80), and this machine has only H100 (sm_90)"
        );
    }

    #[test]
    fn differences_are_counted_and_located_across_pieces() {
        let (folder, far) = (tempfile::tempdir().unwrap(), PIECE_BYTES + 100);
        let path = folder.path().join("dump");
        let regions = [(0, 8), (16, 3 << 20)].map(|(address, bytes)| record!(Region { address, bytes }));
        let manifest = record!(Manifest { regions: regions.to_vec() });
        let mut memory = vec![7; 4 << 20];
        let fetch = |memory: &[u8], at: u64, bytes: &mut [u8]| {
            bytes.copy_from_slice(&memory[at as usize..][..bytes.len()])
        };
        let stored = |memory: Vec<u8>| {
            move |piece: gpuinst_results::dump::Piece, bytes: &mut [u8]| {
                fetch(&memory, piece.region.address + piece.offset, bytes);
                Ok(())
            }
        };
        let writer = Writer::create(&path, &manifest, &[], &mut stored(memory.clone())).unwrap();
        memory[20..25].fill(1);
        writer.finish(Ok(&mut stored(memory.clone()))).unwrap();

        (memory[16 + far], memory[3 << 20]) = (0, 0);
        let dump = Dump::open(&path).unwrap();
        let compared = compare(&dump, |at, bytes| {
            fetch(&memory, at, bytes);
            Ok(())
        });
        let counts = compared.unwrap().into_iter().map(|it| (it.changed, it.different, it.first));
        assert_eq!(Vec::from_iter(counts), [(0, 0, None), (5, 2, Some(far as u64))]);
    }
}
